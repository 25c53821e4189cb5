// `drain` and `uncordon`, around work that keeladm does not do itself.
import { evictPods, setCordon } from "../../clients/kube/drain.ts";
import type { NodeSummary } from "../../clients/kube/objects.ts";
import { inCluster } from "../../engine/change.ts";
import type { DrainPolicy } from "../../engine/drains.ts";
import type { Resource } from "../../engine/resource.ts";
import { UsageError } from "../../errors.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { nodeNamed } from "../../state/named-node.ts";

/** Any Node will do, in the file or not. */
function findKubeNode({ api, listed, cluster }: ClusterState, given: string): NodeSummary {
  const registered = (api?.nodes ?? []).map((kube) => ({ name: kube.name, machine: undefined, kube }));
  const node = nodeNamed([...registered, ...listed], given)?.kube;
  if (node) return node;
  throw new UsageError(`${cluster.name} has no node ${JSON.stringify(given)}`, {
    hint: "`keeladm status` shows its nodes.",
  });
}

const drainByHand = inCluster<DrainPolicy & { readonly name: string }>(
  "drain-node",
  async ({ name, ...policy }, { controlPlane, signal }) => {
    const api = await controlPlane.api();
    await setCordon(api, name, true);
    await evictPods(api, name, { ...policy, signal });
  },
);

export const drainedNode = (name: string, policy: DrainPolicy): Resource => ({
  name: "node",
  diff(state) {
    const node = findKubeNode(state, name);
    const description = {
      reason: "it stays cordoned until `keeladm uncordon`",
      restarts: ["its pods"],
      evicts: true,
      once: true,
    };
    return { changes: [drainByHand(node, { ...policy, name: node.name }, description)] };
  },
});

const uncordonByHand = inCluster<string>("uncordon-node", async (name, { controlPlane }) =>
  setCordon(await controlPlane.api(), name, false),
);

export const uncordonedNode = (name: string): Resource => ({
  name: "node",
  diff(state) {
    const node = findKubeNode(state, name);
    return {
      changes: node.unschedulable ? [uncordonByHand(node, node.name, { reason: "it was asked for", once: true })] : [],
    };
  },
});
