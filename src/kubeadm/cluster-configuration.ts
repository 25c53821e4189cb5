import { apply as mergePatch } from "tiny-merge-patch";
import type { PackagedImages } from "../artifacts/packaged-images.ts";
import type { Cluster, Flags } from "../spec/cluster.ts";
import { nodeLocalEndpoint } from "./paths.ts";

export const configApi = "kubeadm.k8s.io/v1beta4";

/** kubeadm's own type. Only the fields that keeladm reads are named. */
export interface ClusterConfiguration {
  readonly kubernetesVersion: string;
  readonly controlPlaneEndpoint?: string;
  readonly certificateValidityPeriod?: string;
  readonly [field: string]: unknown;
}

export interface Argument {
  readonly name: string;
  readonly value: string;
}

export const toArguments = (flags: Flags): Argument[] =>
  Object.entries(flags).map(([name, value]) => ({ name, value }));

const gracefulShutdown: Flags = {
  // Keeps serving while /readyz fails, until every balancer has taken the server out.
  "shutdown-delay-duration": "5s",
  // Otherwise open watches hold the process until the kubelet kills it, 30 s later.
  "shutdown-watch-termination-grace-period": "1s",
};

/** The same on every control plane. An adopted cluster gets none of keeladm's choices, so that nothing in it restarts. */
export function clusterConfiguration(cluster: Cluster, images: PackagedImages | undefined): ClusterConfiguration {
  const { kubernetes, network, api, adopted } = cluster;
  const choices = {
    clusterName: cluster.name,
    controlPlaneEndpoint: nodeLocalEndpoint,
    encryptionAlgorithm: "ECDSA-P256",
  };
  const generated = {
    apiVersion: configApi,
    kind: "ClusterConfiguration",
    kubernetesVersion: `v${kubernetes.version}`,
    ...(adopted ? {} : choices),
    networking: { podSubnet: network.podCIDRs.join(","), serviceSubnet: network.serviceCIDRs.join(",") },
    apiServer: {
      certSANs: [...new Set([...(api.endpoint ? [api.endpoint.host] : []), ...api.extraSANs])],
      extraArgs: toArguments({ ...(adopted ? {} : gracefulShutdown), ...kubernetes.apiServer.extraArgs }),
    },
    controllerManager: { extraArgs: toArguments(kubernetes.controllerManager.extraArgs) },
    scheduler: { extraArgs: toArguments(kubernetes.scheduler.extraArgs) },
    etcd: { local: { extraArgs: toArguments(kubernetes.etcd.extraArgs), ...(images && { imageTag: images.etcdTag }) } },
    proxy: { disabled: !kubernetes.kubeProxy.enabled },
    ...(images && { imageRepository: images.repository, dns: { imageTag: images.corednsTag } }),
  };
  return mergePatch(generated, cluster.kubeadm.clusterConfiguration) as ClusterConfiguration;
}

export const versionOf = ({ kubernetesVersion }: ClusterConfiguration): string => kubernetesVersion.replace(/^v/, "");
