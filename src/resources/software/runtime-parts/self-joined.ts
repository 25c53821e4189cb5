// `apply` cannot read a self-joined node's host, and must still know whether to drain it for another containerd.
import { pinnedReleases } from "../../../artifacts/upstream.ts";
import type { TextMap } from "../../../clients/kube/objects.ts";
import type { Difference } from "../../../kubeadm/differences.ts";
import { compareVersions } from "../../../kubeadm/versions.ts";
import type { ClusterState, ReachedNode } from "../../../state/cluster-state.ts";
import type { SelfJoinedNode } from "../../../state/self-joined.ts";
import { usesPackages } from "../supply.ts";
import { changesLine, ownPartsOf } from "./wanted.ts";

const ownerAnnotation = "keeladm/containerd";

/** For its Node. A node that has not said so yet is taken to run keeladm's, which at worst costs a drain. */
export const ownershipOf = (node: ReachedNode): TextMap => ({
  [ownerAnnotation]: ownPartsOf(node).some(({ part }) => part === "containerd") ? "keeladm" : "host",
});

/** What a rollout will do to its containerd. */
export function containerdDifferences(
  { kube, pool }: SelfJoinedNode,
  state: ClusterState,
): { values: Difference[]; drains: boolean } {
  const from = /^containerd:\/\/v?(\d+\.\d+\.\d+)/.exec(kube.runtime ?? "")?.[1];
  const isRaised =
    kube.annotations[ownerAnnotation] !== "host" &&
    !usesPackages(state) &&
    compareVersions(from ?? "", pinnedReleases.containerd) < 0;
  const to = pool.runtime.version ?? (isRaised ? pinnedReleases.containerd : from);
  if (!from || !to || from === to) return { values: [], drains: false };
  return { values: [{ path: "containerd", from, to }], drains: changesLine({ from, to }) };
}
