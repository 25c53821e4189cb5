import { randomUUID } from "node:crypto";
import { ports } from "../kubeadm/paths.ts";
import { nextGeneration } from "../node/generation.ts";
import type { ClusterState, KnownNode } from "./cluster-state.ts";
import { isControlPlane } from "./observed.ts";

// Rule 10: a cluster has one history. Each recovery or restore starts a new generation, and the old one must not serve.

export const isLeftBehind = (node: KnownNode, { generation }: ClusterState): boolean =>
  isControlPlane(node) &&
  node.membership !== "foreign" &&
  (node.facts?.record?.etcdGeneration ?? generation) < generation;

export const runsEtcd = ({ facts }: KnownNode): boolean => facts?.listeningPorts.includes(ports.etcdPeer) ?? false;

/**
 * A backup that is restored elsewhere, as a rehearsal, has the first cluster's hosts in its inventory and its stamp on
 * them. They are told apart by the control planes that they follow.
 */
export function followsOlderCluster({ facts }: KnownNode, state: ClusterState): boolean {
  if (!facts || facts.announcedGeneration >= state.generation) return false;
  const current = state.backends;
  return facts.backends.length > 0 && !facts.backends.some((address) => current.includes(address));
}

/** What makes the etcd of a restore or a recovery a new one. */
export interface NewHistory {
  /** It gives the cluster a new id, so that an old member which comes back is turned away. */
  readonly token: string;
  /** In milliseconds since 1970. Its generation and its first revision follow from it. */
  readonly time: number;
}

export const newHistory = (): NewHistory => ({ token: randomUUID(), time: Date.now() });

/** Higher than any that a host could still show to the new cluster's agents. */
export function generationAfter(
  { nodes, generation }: ClusterState,
  { time }: NewHistory,
  ...others: number[]
): number {
  return nextGeneration([generation, ...others, ...nodes.map(({ facts }) => facts?.announcedGeneration ?? 0)], time);
}
