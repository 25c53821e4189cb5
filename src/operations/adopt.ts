import { readTextFile } from "../clients/host/files.ts";
import { caCertHash } from "../clients/kube/certificates.ts";
import { nodesPath, summariseNode, systemPath, type ConfigMap, type KubeObject } from "../clients/kube/objects.ts";
import type { RunOptions } from "../engine/events.ts";
import { observeHosts } from "../engine/observe.ts";
import { KeeladmError, RefusedError, UsageError } from "../errors.ts";
import { manifestPath } from "../kubeadm/paths.ts";
import { BadValue, parseDestination } from "../spec/addresses.ts";
import type { Cluster, SshSettings } from "../spec/cluster.ts";
import { defaultCluster } from "../spec/load.ts";
import { defaultKubernetesVersion } from "../spec/values.ts";
import { authorityOf } from "../state/observed.ts";
import { stopFor } from "../state/problem.ts";
import { readUploadedConfiguration } from "../state/read-api.ts";
import { describeCluster, type Adoption } from "./describe-cluster.ts";
import { inSession } from "./session.ts";

export interface AdoptOptions extends RunOptions {
  /** By default, kubeadm's `clusterName`. */
  readonly name?: string | undefined;
  /** For this host, and written into the file for all. */
  readonly ssh?: SshSettings | undefined;
}

/** Reads a cluster that plain kubeadm made, through one of its control planes, and returns its file. It changes nothing. */
export async function adopt(host: string, options: AdoptOptions = {}): Promise<Adoption> {
  const { address, ...login } = destination(host);
  const ssh = { ...options.ssh, ...login };
  return inSession(clusterOfOne(address, ssh), options, async (session) => {
    const [node] = (await observeHosts(session)).nodes;
    if (!node?.facts)
      stopFor([{ host, message: node?.failure?.message ?? "it does not answer", hint: node?.failure?.hint }]);
    const authority = node && authorityOf(node);
    if (!node?.facts?.hasAdminConfig || !authority)
      throw new KeeladmError(`${host} is not a kubeadm control plane: it has no /etc/kubernetes/admin.conf`);
    if (node.facts.identity)
      throw new RefusedError(`${host} is already managed by keeladm, as part of ${node.facts.identity.clusterName}`);

    const { api } = await session.controlPlane.reach(node, 10);
    const daemonSets = await api.list("/apis/apps/v1/daemonsets", ({ metadata }: KubeObject) => metadata.name);
    return describeCluster({
      name: options.name,
      ssh,
      entrance: { address, own: node.facts.networks.map((network) => network.address) },
      caCertHash: caCertHash(authority),
      configuration: await readUploadedConfiguration(api),
      nodes: (await api.list(nodesPath, summariseNode)).items,
      kubeProxyConfig: (await api.get<ConfigMap>(systemPath("configmaps/kube-proxy")))?.data?.["config.conf"],
      daemonSets: daemonSets.items,
      images: node.facts.images,
      apiServerManifest: await readTextFile(await session.host(node), manifestPath("kube-apiserver")),
    });
  });
}

function destination(host: string): ReturnType<typeof parseDestination> {
  try {
    return parseDestination(host);
  } catch (error) {
    throw error instanceof BadValue ? new UsageError(error.message) : error;
  }
}

/** Just enough of a cluster to reach one host with. */
function clusterOfOne(address: string, ssh: SshSettings): Cluster {
  const cluster = defaultCluster(defaultKubernetesVersion);
  return { ...cluster, pools: cluster.pools.map((pool) => ({ ...pool, hosts: [{ address, ssh }] })) };
}
