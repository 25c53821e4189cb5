import type { Machine } from "../../providers/machine.ts";
import type { KnownNode, ClusterState } from "../../state/cluster-state.ts";
import { whereIs } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";

/** Rule 1: a host that belongs to another cluster is never changed. */
export function identityProblems({ nodes, listed, cluster, uid }: ClusterState): Problem[] {
  const inCloud = nodes.flatMap(({ machine }) => foreignMachine(machine, cluster.name, uid));
  const onHosts = listed.flatMap((node) => {
    const message = mismatch(node, cluster.name, uid);
    const hint =
      "Check the file's addresses and name. A host is freed by `keeladm destroy` on its own cluster, or by `kubeadm reset` and removing /var/lib/keeladm.";
    return message === undefined ? [] : [{ ...whereIs(node), message, hint, unsafe: true }];
  });
  return [...inCloud, ...onHosts];
}

function foreignMachine({ name, clusterUid }: Machine, cluster: string, uid: string | undefined): Problem[] {
  if (clusterUid === undefined || clusterUid === uid) return [];
  const message = `its cloud holds another cluster that is also named ${cluster} (UID ${clusterUid}, not ${uid})`;
  return [{ host: name, message, hint: "Use another project, or another name.", unsafe: true }];
}

function mismatch({ facts, membership }: KnownNode, name: string, uid: string | undefined): string | undefined {
  const identity = facts?.identity;
  if (!identity)
    return membership === "foreign"
      ? "it holds a Kubernetes cluster that keeladm did not make; `keeladm adopt` can take one over"
      : undefined;
  if (identity.clusterName !== name) return `it belongs to the cluster ${identity.clusterName}, not to ${name}`;
  if (facts?.otherAuthority) return "it has this cluster's stamp, but now holds a cluster with another CA";
  if (uid !== undefined && identity.clusterUid !== uid)
    return `it belongs to another cluster that is also named ${name} (UID ${identity.clusterUid}, not ${uid})`;
  return undefined;
}

/** Only for a plan, since a node whose address has changed can still be read and destroyed. */
export function cloneProblems({ listed }: ClusterState): Problem[] {
  return listed.flatMap((node) => {
    const { facts, name, membership } = node;
    const address = facts?.record?.address;
    if (!facts || address === undefined || membership === "foreign" || facts.missingPrograms.includes("ip")) return [];
    if (facts.networks.some((network) => network.address === address)) return [];
    const message = `it has the disk of the node ${name}, but not its address ${address}: it is a clone, or its address has changed`;
    const hint =
      "Reinstall a clone from an image that never joined. Do not run `kubeadm reset` on it, which would act as the node.";
    return [{ ...whereIs(node), message, hint, unsafe: true }];
  });
}
