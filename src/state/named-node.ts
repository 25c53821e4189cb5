// Which node or pool a user means. A node is named by its name, or by its address in the file.
import { UsageError } from "../errors.ts";
import type { Machine } from "../providers/machine.ts";
import type { Cluster, Pool } from "../spec/cluster.ts";
import type { ClusterState, ListedNode } from "./cluster-state.ts";

const namesOf = (nodes: readonly { readonly name: string }[]): string => nodes.map(({ name }) => name).join(", ");

/** Hosts behind one forwarded address differ only in their ports, and none of them is guessed at. */
export function nodeNamed<T extends { readonly name: string; readonly machine?: Machine | undefined }>(
  nodes: readonly T[],
  given: string,
): T | undefined {
  const named = nodes.find(({ name }) => name === given.toLowerCase());
  if (named) return named;
  const there = nodes.filter(({ machine }) => machine?.address === given);
  if (there.length > 1)
    throw new UsageError(`${given} is the address of ${namesOf(there)}`, { hint: "Give the name of one." });
  return there[0];
}

export function findNode({ listed }: ClusterState, given: string): ListedNode {
  const node = nodeNamed(listed, given);
  if (node) return node;
  throw new UsageError(`the file has no node ${JSON.stringify(given)}; it has ${namesOf(listed)}`);
}

export const poolsNamed = (cluster: Cluster, names: readonly string[]): Pool[] =>
  names.map((name) => {
    const pool = cluster.pools.find((each) => each.name === name);
    if (pool) return pool;
    throw new UsageError(`the file has no pool ${JSON.stringify(name)}; it has ${namesOf(cluster.pools)}`);
  });
