import { sha256 } from "../../clients/host/files.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { gatewayOf } from "../../kubeadm/hosted/gateway.ts";
import { packagedRepository } from "../../kubeadm/images.ts";
import type { Pool } from "../../spec/cluster.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { noContents } from "../files/pool-contents.ts";
import type { ContentsByPool } from "../files/resource.ts";
import type { PoolDescription } from "./pool-document.ts";

export interface DesiredPools {
  readonly contents: ContentsByPool;
  /** The program of nodes that join by themselves. */
  readonly poolAgent: string;
}

const base64Of = (content: string | Uint8Array): string => Buffer.from(content).toString("base64");

export function describePool(
  { cluster, configuration, uid = "", controlPlanes, hosting, packagedImages }: ClusterState,
  { name, labels, taints, nodeInterface, kubelet, runtime }: Pool,
  { contents, poolAgent }: DesiredPools,
): PoolDescription {
  const { files, hooks, proxy, registries = [] } = contents.get(name) ?? noContents;
  // Only these, so that a change to the control planes is none to the pool.
  const { apiVersion, kind, kubernetesVersion, controlPlaneEndpoint, imageRepository, dns } = configuration;
  return {
    clusterName: cluster.name,
    clusterUid: uid,
    version: cluster.kubernetes.version,
    pool: { name, labels, taints, nodeInterface, kubelet, runtime },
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
        ? hosting
          ? packagedImages
          : controlPlanes.find(({ facts }) => facts?.images)?.facts?.images
        : undefined,
    ...(cluster.network.loadBalancer && { metallb: true }),
    ...(cluster.api.expose && { exposure: gatewayOf(cluster) }),
    enforcePolicies: cluster.network.enforcePolicies,
    blockMetadata: cluster.network.blockMetadata,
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
