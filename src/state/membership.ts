import { caCertHash } from "../clients/kube/certificates.ts";
import { components } from "../kubeadm/paths.ts";
import { holdsKubernetes, type Facts } from "../node/facts.ts";
import type { Cluster } from "../spec/cluster.ts";
import { authorityOf, isControlPlane, memberOf, type Observed, type ObservedNode } from "./observed.ts";

export type Membership =
  /** Nothing is known of it. It may hold anything. */
  | "unknown"
  /** It holds no Kubernetes, or its machine is yet to be made. */
  | "empty"
  /** It has the keys of a new cluster, and its `kubeadm init` has not finished. */
  | "founder"
  /** It joined this cluster by plain kubeadm, and is yet to be taken over. */
  | "adoptable"
  | "member"
  /** It is this cluster's, and cannot work as it is: half joined, or partly wiped. */
  | "broken"
  | "foreign";

export function newestGeneration(nodes: readonly ObservedNode[]): number {
  const records = nodes.filter(isControlPlane).map(({ facts }) => facts?.record ?? facts?.founding);
  return Math.max(0, ...records.map((record) => record?.etcdGeneration ?? 0));
}

/** `generation` is the cluster's `newestGeneration`. */
export function membershipOf(
  node: ObservedNode,
  cluster: Cluster,
  etcd: Observed["etcd"],
  generation: number,
): Membership {
  const { facts } = node;
  if (!facts) return node.machine.state === "absent" ? "empty" : "unknown";
  const { identity, record, founding } = facts;
  // `kubeadm reset` leaves the stamp behind, so a stamp alone does not show whose the cluster on a host is.
  if (identity && (identity.clusterName !== cluster.name || facts.otherAuthority)) return "foreign";
  if (!record && (!identity || identity.adopted) && trustsAdoptedAuthority(node, cluster)) return "adoptable";
  if (!identity) return holdsKubernetes(facts) ? "foreign" : "empty";

  const member = memberOf(node, etcd);
  const expelled = etcd !== undefined && !member && !etcd.some(({ name, healthy }) => healthy && name === node.name);
  if (record ?? hasLostOnlyItsRecord(node, facts)) {
    const isCurrent = !facts.fenced && (record?.etcdGeneration ?? facts.announcedGeneration) >= generation;
    const lostEtcd = isControlPlane(node) && (!facts.hasEtcdData || expelled || !isCurrent);
    // `kubeadm reset` takes both. One that is merely lost is no reason to join again.
    const wasReset = !facts.hasKubeletKubeconfig && !facts.hasKubeletConfig;
    return lostEtcd || wasReset ? "broken" : "member";
  }
  // etcd does not let a member start afresh once the others have seen it.
  if (founding) return expelled || (member?.name && !facts.hasEtcdData) ? "broken" : "founder";
  return holdsKubernetes(facts) ? "broken" : "empty";
}

function hasLostOnlyItsRecord(node: ObservedNode, facts: Facts): boolean {
  const { founding, joinPending, manifests, hasKubeletConfig, hasKubeletKubeconfig } = facts;
  if (founding || joinPending) return false;
  return isControlPlane(node)
    ? components.every((name) => manifests.includes(name))
    : hasKubeletConfig && hasKubeletKubeconfig;
}

function trustsAdoptedAuthority(node: ObservedNode, { adopted }: Cluster): boolean {
  const authority = authorityOf(node);
  return (
    adopted !== undefined &&
    authority !== undefined &&
    node.facts?.hasKubeletKubeconfig === true &&
    caCertHash(authority) === adopted.caCertHash
  );
}

/** Whether an etcd of this cluster has been started on the host, so that it may hold the cluster's data. */
export function hasRunEtcd({ facts }: ObservedNode): boolean {
  return facts !== undefined && (facts.manifests.includes("etcd") || (facts.record !== undefined && facts.hasEtcdData));
}
