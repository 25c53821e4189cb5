import type { ListedNode, ClusterState } from "./cluster-state.ts";
import type { Problem } from "./problem.ts";

/**
 * Rule 3: the keys and the list of founders reach every founder before any etcd starts. So once one has started, a
 * control plane without them has been wiped, and must join like a new one.
 */
export function foundersAmong({ unfounded, founders, controlPlanes }: ClusterState): ListedNode[] {
  if (!unfounded) return controlPlanes.filter(({ membership }) => membership === "founder");
  return controlPlanes.filter(({ name }) => founders.some((founder) => founder.name === name));
}

/** A creation that is resumed goes by the founders' own list, whatever the file says now. */
export function foundingProblems({ unfounded, founders, controlPlanes }: ClusterState): Problem[] {
  if (!unfounded) return [];
  return founders
    .filter(
      (founder) =>
        !controlPlanes.some(({ name, address = "" }) => name === founder.name && address === founder.address),
    )
    .map(({ name, address }) => ({
      message: `this cluster's creation began with the control plane ${name} at ${address}, which the file no longer lists`,
      hint: "List it again and finish the creation, or start anew after `keeladm destroy`.",
      unsafe: true,
    }));
}
