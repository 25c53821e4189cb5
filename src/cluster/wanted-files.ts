import { memoized } from "../artifacts/source.ts";
import { sha256 } from "../host/files.ts";
import type { Facts } from "../node/facts.ts";
import { managedFiles, managedPaths, type ManagedFile } from "../node/managed-files.ts";
import type { PlacedFile } from "../node/placed-files.ts";
import { filesOn, noContents, type PoolContents } from "../node/pool-contents.ts";
import { networkOf } from "../spec/cidr.ts";
import type { ListedNode, ReachedNode, Situation } from "./situation.ts";

export interface ManagedChanges {
  readonly stale: readonly ManagedFile[];
  readonly unwanted: readonly string[];
}

/** An adopted node's kubelet runs as it is, and a local host's swap is the machine's. */
const turnsSwapOff = ({ pool, state }: ListedNode, facts: Facts): boolean =>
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
    const wanted = managedFiles(cluster, traits, agentSource);
    return {
      stale: wanted.filter(({ path, content }) => facts.fileHashes[path] !== hashOf(content)),
      unwanted: managedPaths.filter((path) => path in facts.fileHashes && !wanted.some((file) => file.path === path)),
    };
  };
}

/** By the pool's name. */
export type Contents = ReadonlyMap<string, PoolContents>;

export function wantedFiles(
  contents: Contents | undefined,
  { pool, facts, address, secondAddress }: ReachedNode,
): readonly PlacedFile[] {
  const own = facts.networks.filter((network) => [address, secondAddress].includes(network.address));
  return filesOn(
    contents?.get(pool.name) ?? noContents,
    own.map(({ cidr }) => networkOf(cidr)),
  );
}
