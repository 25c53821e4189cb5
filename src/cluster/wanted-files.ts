import { sha256 } from "../clients/host/files.ts";
import { memoized } from "../memoized.ts";
import type { Facts } from "../node/facts.ts";
import type { PlacedFile } from "../resources/files/placed-files.ts";
import { filesOn, noContents, type PoolContents } from "../resources/files/pool-contents.ts";
import { changesTo, managedFiles, type ManagedChanges } from "../resources/services/managed-files.ts";
import type { ListedNode, ReachedNode, Situation } from "../state/cluster-state.ts";

/** An adopted node's kubelet runs as it is, and a local host's swap is the machine's. */
export const turnsSwapOff = ({ pool, state }: ListedNode, facts: Facts): boolean =>
  !facts.localHost &&
  !facts.identity?.adopted &&
  state !== "adoptable" &&
  pool.kubelet.configuration.failSwapOn !== false;

/** Returns a function, since most of these files are the same on every node and need hashing only once. */
export function managedChanges(
  { cluster }: Situation,
  agentSource: string,
): (node: ListedNode, facts: Facts) => ManagedChanges {
  const hashOf = memoized<string, string>(sha256);
  return (node, facts) => {
    const { networks, advertisedLink } = facts;
    const traits = { role: node.role, networks, advertisedLink, turnsSwapOff: turnsSwapOff(node, facts) };
    return changesTo(managedFiles(cluster, traits, agentSource), facts.fileHashes, hashOf);
  };
}

/** By the pool's name. */
export type Contents = ReadonlyMap<string, PoolContents>;

export function wantedFiles(
  contents: Contents | undefined,
  { pool, facts, address, secondAddress }: ReachedNode,
): readonly PlacedFile[] {
  return filesOn(contents?.get(pool.name) ?? noContents, facts.networks, [address, secondAddress]);
}
