// SSH does not reach a self-joined node. It is asked for work by one annotation of its Node, and answers by another.
import { randomBytes } from "node:crypto";
import type { KubeClient } from "../../clients/kube/client.ts";
import { nodePath, type Node, type NodeSummary } from "../../clients/kube/objects.ts";
import { KeeladmError } from "../../errors.ts";
import {
  reportIn,
  rolloutAnnotation,
  taskAnnotation,
  type AgentReport,
  type Task,
  type TaskProgress,
} from "../../node/agent-report.ts";
import { poolUnit, units } from "../../node/paths.ts";
import type { Problem } from "../../state/problem.ts";
import { waitUntilClear } from "../../wait.ts";

const [answerSeconds, workSeconds] = [90, 1800];

const newId = (): string => randomBytes(4).toString("hex");

const annotate = (api: KubeClient, name: string, key: string, value: string | null): Promise<void> =>
  api.patch(nodePath(name), { metadata: { annotations: { [key]: value } } });

interface Asked {
  readonly id: string;
  readonly what: string;
  readonly progressIn: (report: AgentReport) => TaskProgress | undefined;
}

async function readProgress(api: KubeClient, name: string, { progressIn }: Asked): Promise<TaskProgress> {
  const { annotations = {} } = (await api.send<Node>({ path: nodePath(name) })).metadata;
  return progressIn(reportIn(annotations) ?? {}) ?? {};
}

async function awaitStart(api: KubeClient, name: string, asked: Asked, signal: AbortSignal): Promise<void> {
  const unanswered = async (): Promise<string | undefined> =>
    (await readProgress(api, name, asked)).id === asked.id ? undefined : `${units.agent} has not answered`;
  await waitUntilClear(unanswered, { what: `${name} to begin its ${asked.what}`, seconds: answerSeconds, signal });
}

async function awaitEnd(api: KubeClient, name: string, asked: Asked, signal: AbortSignal): Promise<void> {
  const working = async (): Promise<string | undefined> => {
    const { working: isWorking, failure } = await readProgress(api, name, asked);
    if (failure !== undefined) throw new KeeladmError(failure);
    return isWorking ? `${poolUnit} still runs` : undefined;
  };
  const what = `${name} to finish its ${asked.what}`;
  await waitUntilClear(working, { what, seconds: workSeconds, signal, intervalMs: 500 });
}

/** Has the node take up its pool's document. */
export async function rollOutTo(api: KubeClient, name: string, signal: AbortSignal): Promise<void> {
  const asked: Asked = { id: newId(), what: "rollout", progressIn: (report) => ({ ...report, id: report.turn }) };
  await annotate(api, name, rolloutAnnotation, asked.id);
  await awaitStart(api, name, asked, signal).catch(async (error: unknown) => {
    // Otherwise it would begin at some later time, when it may no longer be drained.
    await annotate(api, name, rolloutAnnotation, null);
    throw error;
  });
  await awaitEnd(api, name, asked, signal);
}

/** Asks for a task for as long as `wait` runs. */
export async function withTask(
  api: KubeClient,
  name: string,
  task: Task,
  wait: (id: string) => Promise<void>,
): Promise<void> {
  const id = newId();
  await annotate(api, name, taskAnnotation, JSON.stringify({ id, ...task }));
  await wait(id).finally(() => annotate(api, name, taskAnnotation, null));
}

export const runTask = (api: KubeClient, name: string, task: Task, signal: AbortSignal): Promise<void> =>
  withTask(api, name, task, async (id) => {
    const asked: Asked = { id, what: `task ${task.kind}`, progressIn: (report) => report.task };
    await awaitStart(api, name, asked, signal);
    await awaitEnd(api, name, asked, signal);
  });

export const taskProblems = ({ name, annotations }: NodeSummary): Problem[] =>
  reportIn(annotations)?.task
    ? []
    : [
        {
          host: name,
          message: "its agent is too old for this, or has not reported yet",
          hint: "Run `keeladm apply` first.",
        },
      ];
