import { randomBytes } from "node:crypto";
import type { KubeClient } from "../../clients/kube/client.ts";
import { drain, uncordon } from "../../clients/kube/drain.ts";
import { nodePath, summariseNode, type Node } from "../../clients/kube/objects.ts";
import { KeeladmError } from "../../errors.ts";
import { reportIn, turnAnnotation, type AgentReport } from "../../node/agent-report.ts";
import { poolUnit, units } from "../../node/paths.ts";
import { markChanges } from "../../resources/membership/labels-and-taints.ts";
import { selfJoinedNodes } from "../../state/self-joined.ts";
import { waitUntilClear } from "../../wait.ts";
import { awaitNode } from "./await-ready.ts";
import { apiOf, type ActionContext } from "./context.ts";

const [answerSeconds, workSeconds] = [90, 1800];

/** All of it goes through the API. The node's agent does the work on the host. */
export async function updateSelfJoined(context: ActionContext): Promise<void> {
  const { session, situation, action } = context;
  const [api, { signal }, { version }] = [await apiOf(context), session, situation.cluster.kubernetes];
  const node = selfJoinedNodes(situation).find(({ kube }) => kube.name === action.node);
  if (!node) throw new Error(`${action.kind} was planned for ${action.node}, which was not observed`);
  const { name, annotations } = node.kube;
  const [report, record] = [reportIn(annotations), situation.api?.pools?.find((each) => each.name === node.pool.name)];

  if (action.evicts) await drain(api, name, context.drain);
  if (report?.applied !== record?.revision || report?.failure !== undefined) await giveTurn(api, name, signal);
  await awaitNode(
    api,
    name,
    (now) => (now.version === version ? now.notReady : `its kubelet still reports ${now.version}`),
    session.timeout,
  );
  await api.update<Node>(nodePath(name), (current) => markChanges(node.pool, summariseNode(current)).patch);
  await uncordon(api, name);
}

async function giveTurn(api: KubeClient, name: string, signal: AbortSignal): Promise<void> {
  const turn = randomBytes(4).toString("hex");
  const read = async (): Promise<AgentReport> =>
    reportIn((await api.send<Node>({ path: nodePath(name) })).metadata.annotations ?? {}) ?? {};
  const setTurn = (value: string | null): Promise<void> =>
    api.patch(nodePath(name), { metadata: { annotations: { [turnAnnotation]: value } } });
  await setTurn(turn);
  const unanswered = async (): Promise<string | undefined> =>
    (await read()).turn === turn ? undefined : `${units.agent} has not answered`;
  await waitUntilClear(unanswered, { what: `${name} to take its turn`, seconds: answerSeconds, signal }).catch(
    async (error: unknown) => {
      // Otherwise it would begin at some later time, when it may no longer be drained.
      await setTurn(null);
      throw error;
    },
  );
  const working = async (): Promise<string | undefined> =>
    (await read()).working ? `${poolUnit} still runs` : undefined;
  await waitUntilClear(working, { what: `${name} to finish its turn`, seconds: workSeconds, signal, intervalMs: 500 });
  const { failure } = await read();
  if (failure !== undefined) throw new KeeladmError(failure);
}
