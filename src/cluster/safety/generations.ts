import { ports } from "../../kubeadm/paths.ts";
import { nextGeneration } from "../../node/generation.ts";
import { backendAddresses, type KnownNode, type Situation } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";

// Rule 9: a cluster has one history. Each recovery or restore starts a new generation, and the old one must not serve.

export const isLeftBehind = (node: KnownNode, { generation }: Situation): boolean =>
  isControlPlane(node) && node.state !== "foreign" && (node.facts?.record?.etcdGeneration ?? generation) < generation;

export const runsEtcd = ({ facts }: KnownNode): boolean => facts?.listeningPorts.includes(ports.etcdPeer) ?? false;

/**
 * A backup that is restored elsewhere, as a rehearsal, has the first cluster's hosts in its inventory and its stamp on
 * them. They are told apart by the control planes that they follow.
 */
export function followsOlderCluster({ facts }: KnownNode, situation: Situation): boolean {
  if (!facts || facts.announcedGeneration >= situation.generation) return false;
  const current = backendAddresses(situation);
  return facts.backends.length > 0 && !facts.backends.some((address) => current.includes(address));
}

/** Higher than any that a host could still show to the new cluster's agents. */
export function generationAfter({ nodes, generation }: Situation, ...others: number[]): number {
  return nextGeneration([generation, ...others, ...nodes.map(({ facts }) => facts?.announcedGeneration ?? 0)]);
}
