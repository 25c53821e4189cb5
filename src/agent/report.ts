import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { sha256 } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { nodePath, type Node, type TextMap } from "../clients/kube/objects.ts";
import { messageOf } from "../errors.ts";
import {
  heartbeatAnnotation,
  heartbeatSeconds,
  nodeLeasesPath,
  reportAnnotation,
  rolloutAnnotation,
  taskAnnotation,
  type AgentReport,
  type Task,
  type TaskProgress,
} from "../node/agent-report.ts";
import { nodePaths, poolUnit } from "../node/paths.ts";
import { staleBootOf } from "../resources/reboot/boot.ts";
import { asNode } from "./api.ts";
import { withoutRepeats, type Log } from "./log.ts";
import { joinsByItself, readRecord } from "./own-files.ts";

const tickMs = 1000;
/** How soon a file that someone changed on a self-joined node is put back. */
const poolCheckSeconds = 300;

const readReport = async (path: string): Promise<object> => (await readRecord(path)) ?? {};

export const readProgress = (): Promise<AgentReport> => readReport(nodePaths.poolProgress);
export const readTaskProgress = (): Promise<TaskProgress> => readReport(nodePaths.taskProgress);

/** The task that a Node's annotations ask for, unless it has been done. */
export function openTaskIn(annotations: TextMap, { id, working }: TaskProgress): (Task & { id: string }) | undefined {
  const task = JSON.parse(annotations[taskAnnotation] ?? "null") as (Task & { id: string }) | null;
  return task && (task.id !== id || working) ? task : undefined;
}

/** Returns a function, which asks the host about its packages only once a minute and after each step of a task. */
function poolReporter(host: Host): () => Promise<AgentReport> {
  let last: { key: string; staleBoot: string | undefined } | undefined;
  return async () => {
    const task = await readTaskProgress();
    const key = JSON.stringify([task, Math.floor(performance.now() / 1000 / heartbeatSeconds)]);
    if (key !== last?.key) last = { key, staleBoot: await staleBootOf(host) };
    return { ...(await readProgress()), ...(await readReport(nodePaths.poolDrift)), task, staleBoot: last.staleBoot };
  };
}

/** Shows in the cluster that the agent is alive and what it has applied, and starts the pool agent when that is due. */
export async function keepReporting(
  host: Host,
  ownNode: () => Node | undefined,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  const complain = withoutRepeats(log);
  const ownFiles = await Promise.all([nodePaths.agent, nodePaths.agentConfig].map((path) => readFile(path)));
  const installed = { applied: sha256(Buffer.concat(ownFiles)).slice(0, 8) };
  const poolReport = poolReporter(host);
  const since = (time: number): number => (performance.now() - time) / 1000;
  let [renewedAt, checkedAt] = [-Infinity, performance.now()];
  for (;;) {
    await sleep(tickMs, undefined, { signal });
    const { name, annotations = {} } = ownNode()?.metadata ?? {};
    if (name === undefined) continue;
    try {
      const report: AgentReport = joinsByItself() ? await poolReport() : installed;
      const hasRollout = (annotations[rolloutAnnotation] ?? report.turn) !== report.turn || report.working;
      const hasWork = hasRollout || openTaskIn(annotations, report.task ?? {});
      if (joinsByItself() && since(checkedAt) > (hasWork ? 2 : poolCheckSeconds)) {
        checkedAt = performance.now();
        await run(host, ["systemctl", "start", poolUnit]);
      }
      if (annotations[reportAnnotation] !== JSON.stringify(report))
        await annotate(nodePath(name), { [reportAnnotation]: JSON.stringify(report) }, signal);
      if (since(renewedAt) < heartbeatSeconds) continue;
      await annotate(`${nodeLeasesPath}/${name}`, { [heartbeatAnnotation]: new Date().toISOString() }, signal);
      renewedAt = performance.now();
    } catch (error) {
      complain(`cannot report: ${messageOf(error)}`);
    }
  }
}

const annotate = (path: string, annotations: TextMap, signal: AbortSignal): Promise<unknown> =>
  asNode((api) => api.patch(path, { metadata: { annotations } }), signal);
