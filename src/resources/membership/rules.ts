import { providerName } from "../../providers/openstack/describe.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { mustJoin, type ClusterState, type KnownNode, type ListedNode } from "../../state/cluster-state.ts";
import { storedTarget, type InventoryEntry } from "../../state/inventory.ts";
import { isControlPlane } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";

export function entryFor({ name, role, pool, machine, address = "", facts }: ListedNode): InventoryEntry {
  return {
    name,
    role,
    pool: pool.name,
    address,
    machineId: facts?.machineId ?? "",
    target: storedTarget(machine),
    ...(machine.provider && { provider: machine.provider }),
  };
}

/** A join replaces the Node of its name, so that must be keeladm's own, and must not be alive elsewhere. */
export function takeoverProblems({ listed, etcd }: ClusterState): Problem[] {
  return listed.filter(mustJoin).flatMap(({ name, kube, entry, address, facts }): Problem[] => {
    // A founder has a Node before it has an entry.
    const founded = facts?.founding !== undefined || etcd?.some((member) => member.address === address);
    const managed = entry !== undefined || facts?.record !== undefined || (founded && kube?.address === address);
    const aliveElsewhere =
      kube !== undefined && kube.notReady === undefined && address !== undefined && kube.address !== address;
    if (!kube || (managed && !aliveElsewhere)) return [];
    const message = `the cluster already has a node named ${name}, at ${kube.address}, which ${entry ? "is Ready" : "keeladm does not manage"}`;
    return [
      { host: name, message, hint: "Give the host another name in the file, or remove that node first.", unsafe: true },
    ];
  });
}

/** Only a provider that the file names can delete its machines, and the inventory is their last record. */
export function strandedProblems({ pools }: Cluster, leaving: readonly KnownNode[]): Problem[] {
  const providers = pools.map(({ openstack, provider }) => (openstack ? providerName : provider?.name));
  return leaving
    .filter(({ entry }) => entry?.provider !== undefined && !providers.includes(entry.provider))
    .map(({ name, entry }) => ({
      host: name,
      message: `its machine would be left running, since the file no longer has a pool from ${entry?.provider}`,
      hint: "Put the pool back with count: 0, and take it out afterwards.",
      unsafe: true,
    }));
}

/** A listed host that cannot be identified could be a departed node under a new address. */
export function pruneProblems({ listed, cluster }: ClusterState, pruned: readonly KnownNode[]): Problem[] {
  if (pruned.length === 0) return [];
  const unidentified = listed
    .filter(({ membership, entry }) => membership === "unknown" && !entry)
    .map(({ name }) => ({
      host: name,
      message: "it does not answer, so it may be one of the nodes that would be pruned",
      unsafe: true,
    }));
  return [...strandedProblems(cluster, pruned), ...unidentified];
}

/** Removing a control plane, a whole pool or over a third of the nodes is more often a slip in the file than meant. */
export function isLargeRemoval({ listed, nodes, controlPlanes }: ClusterState, pruned: readonly KnownNode[]): boolean {
  const remainingPools = new Set(listed.map(({ pool }) => pool.name));
  // A provider's machine that the inventory has forgotten may still hold etcd's data.
  const wasControlPlane = (node: KnownNode): boolean =>
    isControlPlane(node) || controlPlanes.some(({ pool }) => pool.name === node.machine.pool);
  return (
    pruned.some((node) => wasControlPlane(node) || !remainingPools.has(node.machine.pool)) ||
    pruned.length * 3 > nodes.length
  );
}
