import { sha256 } from "../clients/host/files.ts";
import type { NodeSummary } from "../clients/kube/objects.ts";
import type { Intent } from "../cluster/planner/intent.ts";
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import { packagedRepository } from "../kubeadm/images.ts";
import { poolLabel } from "../node/agent-report.ts";
import { noContents } from "../resources/files/pool-contents.ts";
import type { PoolDescription } from "../resources/self-join/pool-document.ts";
import type { Pool } from "../spec/cluster.ts";
import type { Situation } from "./cluster-state.ts";

export interface SelfJoinedNode {
  readonly kube: NodeSummary;
  readonly pool: Pool;
}

/** The Nodes that say they are of one of the file's `selfJoin` pools. */
export function selfJoinedNodes({ cluster, api, nodes }: Situation): SelfJoinedNode[] {
  const managed = new Set(nodes.map(({ name }) => name));
  return (api?.nodes ?? []).flatMap((kube) => {
    const pool = cluster.pools.find(({ name, selfJoin }) => selfJoin && name === kube.labels[poolLabel]);
    return pool && !managed.has(kube.name) && !kube.controlPlane ? [{ kube, pool }] : [];
  });
}

const base64Of = (content: string | Uint8Array): string => Buffer.from(content).toString("base64");

export function describePool(
  { cluster, configuration, uid = "", controlPlanes }: Situation,
  { name, labels, taints, nodeInterface, kubelet }: Pool,
  { contents, poolAgent = "" }: Pick<Intent, "contents" | "poolAgent">,
): PoolDescription {
  const { files, hooks, proxy, registries = [] } = contents?.get(name) ?? noContents;
  // Only these, so that a change to the control planes is none to the pool.
  const { apiVersion, kind, kubernetesVersion, controlPlaneEndpoint, imageRepository, dns } = configuration;
  return {
    clusterName: cluster.name,
    clusterUid: uid,
    version: cluster.kubernetes.version,
    pool: { name, labels, taints, nodeInterface, kubelet },
    network: { cni: { name: cluster.network.cni.name }, podCIDRs: cluster.network.podCIDRs },
    configuration: {
      apiVersion,
      kind,
      kubernetesVersion,
      controlPlaneEndpoint,
      imageRepository,
      dns,
    } as ClusterConfiguration,
    packagedImages:
      imageRepository === packagedRepository
        ? controlPlanes.find(({ facts }) => facts?.images)?.facts?.images
        : undefined,
    os: cluster.os,
    timeouts: cluster.timeouts,
    mirror: cluster.artifacts.mirror,
    proxy,
    registries: registries.map(({ ca, ...access }) => ({ ...access, ca: ca?.pem })),
    files: files.map(({ content, ...entry }) => ({ ...entry, base64: base64Of(content) })),
    hooks: hooks.map((hook) => ({ name: hook.name, base64: base64Of(hook.content) })),
    agentSha256: sha256(poolAgent),
  };
}
