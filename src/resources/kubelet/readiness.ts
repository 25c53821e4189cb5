import { lastLines, run } from "../../clients/host/run.ts";
import { awaitNode } from "../../clients/kube/await-node.ts";
import { inCluster, onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { explainCrashes, readCrashes } from "../../node/failure-causes.ts";
import { units } from "../../node/paths.ts";
import { hasJoined, mustJoin, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { isControlPlane, isReady, unfitness } from "../../state/observed.ts";
import { TimeoutError } from "../../wait.ts";

const awaitReady = onHost<string>("await-ready", async (host, name, { controlPlane, timeout }) => {
  try {
    await awaitNode(await controlPlane.api(), name, ({ notReady }) => notReady, timeout);
  } catch (error) {
    if (!(error instanceof TimeoutError)) throw error;
    const agentLog = await run(host, [
      "journalctl",
      `--unit=${units.agent}`,
      "--lines=3",
      "--output=cat",
      "--no-pager",
    ]);
    const causes = [...explainCrashes(await readCrashes(host)), "the agent says:", ...lastLines(agentLog, 3)];
    throw new KeeladmError([messageOf(error), ...causes].join("\n"));
  }
});

/** A worker that had had its time to turn Ready when the run began is unwell, and no longer new. */
function isUnwellWorker(node: ListedNode, { cluster }: ClusterState, startedAt: number): boolean {
  const age = startedAt + (node.facts?.clockOffset ?? 0) - Date.parse(node.kube?.createdAt ?? "");
  return (
    !isControlPlane(node) && hasJoined(node) && node.kube !== undefined && !(age < cluster.timeouts.component * 1000)
  );
}

/**
 * Add-ons and pruning wait for control planes and new workers, whose room they may need. Unwell workers are waited for last,
 * and hold nothing up. With no CNI of keeladm's, a node turns Ready only when the user installs one.
 */
export const readyNodes = (which: "needed" | "unwell", startedAt: number): Resource => ({
  name: "kubelet",
  diff: (state) => ({
    changes: state.listed
      .filter((node) => state.cluster.network.cni.name !== "none" && node.membership !== "unknown")
      .filter(
        (node) =>
          (mustJoin(node) || !isReady(node.kube)) && isUnwellWorker(node, state, startedAt) === (which === "unwell"),
      )
      .map((node) => {
        const reason = hasJoined(node) && node.kube ? `it is not Ready: ${node.kube.notReady}` : "it is new";
        return awaitReady(node, node.name, { reason, waits: true, leavesHosts: true, required: which === "needed" });
      }),
  }),
});

const awaitCloudController = inCluster<string>("await-cloud-controller", async (name, { controlPlane, timeout }) => {
  await awaitNode(await controlPlane.api(), name, unfitness, timeout).catch((error: unknown) => {
    if (!(error instanceof TimeoutError)) throw error;
    const logs = "kubectl logs --namespace kube-system daemonset/openstack-cloud-controller-manager";
    throw new KeeladmError(error.message, { hint: `See \`${logs}\`.` });
  });
});

/** A Ready node runs no ordinary pod until the cloud controller has seen it. Only keeladm's own is waited for. */
export const initialisedNodes: Resource = {
  name: "kubelet",
  diff: ({ cluster, listed }) => ({
    changes: listed
      .filter(({ kube }) => cluster.openstack.cloudController && kube && isReady(kube) && unfitness(kube))
      .map((node) =>
        awaitCloudController(node, node.name, { reason: "it is new to the cloud controller", waits: true }),
      ),
  }),
};
