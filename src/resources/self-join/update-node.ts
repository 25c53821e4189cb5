import { randomBytes } from "node:crypto";
import { awaitNode } from "../../clients/kube/await-node.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { nodePath, type Node, type NodeSummary } from "../../clients/kube/objects.ts";
import { inCluster } from "../../engine/change.ts";
import { KeeladmError } from "../../errors.ts";
import { reportIn, rolloutAnnotation, type AgentReport } from "../../node/agent-report.ts";
import { poolUnit, units } from "../../node/paths.ts";
import { waitUntilClear } from "../../wait.ts";
import { setLabelsAndTaints, type Labelling } from "../membership/records.ts";

const [answerSeconds, workSeconds] = [90, 1800];

/** All of it goes through the API. The node's agent does the work on the host. */
export const updateSelfJoined = inCluster<Labelling & { readonly version: string; readonly rollsOut: boolean }>(
  "update-self-joined",
  async (update, context) => {
    const [api, { name, version }] = [await context.controlPlane.api(), update];
    if (update.rollsOut) await rollOutTo(api, name, context.signal);
    const obstacle = (now: NodeSummary): string | undefined =>
      now.version === version ? now.notReady : `its kubelet still reports ${now.version}`;
    await awaitNode(api, name, obstacle, context.timeout);
    await setLabelsAndTaints(update, context);
  },
);

async function rollOutTo(api: KubeClient, name: string, signal: AbortSignal): Promise<void> {
  const rollout = randomBytes(4).toString("hex");
  const read = async (): Promise<AgentReport> =>
    reportIn((await api.send<Node>({ path: nodePath(name) })).metadata.annotations ?? {}) ?? {};
  const setRollout = (value: string | null): Promise<void> =>
    api.patch(nodePath(name), { metadata: { annotations: { [rolloutAnnotation]: value } } });
  await setRollout(rollout);
  const unanswered = async (): Promise<string | undefined> =>
    (await read()).turn === rollout ? undefined : `${units.agent} has not answered`;
  await waitUntilClear(unanswered, { what: `${name} to begin its rollout`, seconds: answerSeconds, signal }).catch(
    async (error: unknown) => {
      // Otherwise it would begin at some later time, when it may no longer be drained.
      await setRollout(null);
      throw error;
    },
  );
  const working = async (): Promise<string | undefined> =>
    (await read()).working ? `${poolUnit} still runs` : undefined;
  await waitUntilClear(working, {
    what: `${name} to finish its rollout`,
    seconds: workSeconds,
    signal,
    intervalMs: 500,
  });
  const { failure } = await read();
  if (failure !== undefined) throw new KeeladmError(failure);
}
