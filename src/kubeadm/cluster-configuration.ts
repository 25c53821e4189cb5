import { fitsUsualMask, maskFlag, maskFlagOf } from "../spec/checks/node-masks.ts";
import { familyOf } from "../spec/cidr.ts";
import type { Cluster, Component, Flags } from "../spec/cluster.ts";
import { hostedOf } from "../spec/resolve.ts";
import { dialectOf, type Argument, type Dialect } from "./dialect.ts";
import { defaultTags, etcdVersionIn, type PackagedImages } from "./images.ts";
import { patchConfiguration } from "./patch.ts";
import { encryptionConfigPath, nodeLocalEndpoint } from "./paths.ts";
import { minorOf } from "./versions.ts";

/** kubeadm's own type. Only the fields that keeladm reads are named. */
export interface ClusterConfiguration {
  readonly kubernetesVersion: string;
  readonly controlPlaneEndpoint?: string;
  readonly imageRepository?: string;
  readonly certificateValidityPeriod?: string;
  readonly etcd?: { readonly local?: { readonly imageTag?: unknown } };
  readonly [field: string]: unknown;
}

const gracefulShutdown = ({ has }: Dialect): Flags => ({
  // Keeps serving while /readyz fails, until every balancer has taken the server out.
  ...(has("shutdownDelay") && { "shutdown-delay-duration": "5s" }),
  // Otherwise open watches hold the process until the kubelet kills it, 30 s later.
  ...(has("watchTermination") && { "shutdown-watch-termination-grace-period": "1s" }),
});

// A controller manager runs no controller until it has made some 130 requests, which the usual burst of 30 spreads over
// five seconds. Its steady rate stays as it is.
const promptControllers: Flags = { "kube-api-burst": "150" };

/** The same on every control plane. An adopted cluster gets none of keeladm's choices, so that nothing in it restarts. */
export function clusterConfiguration(cluster: Cluster, images: PackagedImages | undefined): ClusterConfiguration {
  const { kubernetes, network, api, artifacts, adopted } = cluster;
  const dialect = dialectOf(kubernetes.version);
  const { apiVersion, has, flags } = dialect;
  const choices = {
    clusterName: cluster.name,
    controlPlaneEndpoint: nodeLocalEndpoint,
    ...(has("v1beta4") && { encryptionAlgorithm: "ECDSA-P256" }),
  };
  const component = ({ extraArgs, extraVolumes }: Component, own: Flags = {}): object => ({
    extraArgs: flags({ ...own, ...extraArgs }),
    ...(extraVolumes.length > 0 && { extraVolumes }),
  });
  const generated = {
    apiVersion,
    kind: "ClusterConfiguration",
    kubernetesVersion: `v${kubernetes.version}`,
    ...(adopted ? {} : choices),
    networking: { podSubnet: network.podCIDRs.join(","), serviceSubnet: network.serviceCIDRs.join(",") },
    apiServer: {
      certSANs: [...new Set([...(api.endpoint ? [api.endpoint.host] : []), ...api.extraSANs])],
      ...component(kubernetes.apiServer, {
        ...(adopted ? {} : gracefulShutdown(dialect)),
        ...(kubernetes.encryptSecrets && { "encryption-provider-config": encryptionConfigPath }),
      }),
    },
    controllerManager: component(kubernetes.controllerManager, adopted ? {} : promptControllers),
    scheduler: component(kubernetes.scheduler),
    etcd: { local: { extraArgs: flags(kubernetes.etcd.extraArgs), ...(images && { imageTag: images.etcdTag }) } },
    ...(has("v1beta4") && { proxy: { disabled: !kubernetes.kubeProxy.enabled } }),
    ...(artifacts.imageRepository && { imageRepository: artifacts.imageRepository }),
    // So that the kubeadm of a worker, whatever its patch release, lists the CoreDNS that keeladm deploys.
    ...(hostedOf(cluster) && { dns: { imageTag: defaultTags(kubernetes.version).coredns } }),
    ...(images && { imageRepository: images.repository, dns: { imageTag: images.corednsTag } }),
  };
  const patched = patchConfiguration(generated, cluster.kubeadm.clusterConfiguration) as ClusterConfiguration;
  const [podCIDR = ""] = network.podCIDRs;
  return has("masksByFamily") && !fitsUsualMask(podCIDR) ? withMaskOf(podCIDR, patched) : patched;
}

/**
 * kubeadm does not read `node-cidr-mask-size`, and refuses a range that needs it. The flag of the range's family means
 * the same. Where kubeadm has no objection the name stays, since another would restart the controller manager.
 */
function withMaskOf(podCIDR: string, configuration: ClusterConfiguration): ClusterConfiguration {
  const section = configuration.controllerManager as { extraArgs?: Flags | Argument[] } | undefined;
  const renamed = (name: string): string => (name === maskFlag ? maskFlagOf(familyOf(podCIDR)) : name);
  const flags = section?.extraArgs ?? [];
  const extraArgs = Array.isArray(flags)
    ? flags.map((flag) => (flag?.name === maskFlag ? { ...flag, name: renamed(flag.name) } : flag))
    : Object.fromEntries(Object.entries(flags).map(([name, value]) => [renamed(name), value]));
  return { ...configuration, controllerManager: { ...section, extraArgs } };
}

export const versionOf = ({ kubernetesVersion }: ClusterConfiguration): string => kubernetesVersion.replace(/^v/, "");

export function networkingOf({
  networking,
}: ClusterConfiguration): Record<"podSubnet" | "serviceSubnet" | "dnsDomain", string> {
  return { podSubnet: "", serviceSubnet: "", dnsDomain: "cluster.local", ...(networking as object) };
}

export const imageRepositoryOf = ({ imageRepository = "registry.k8s.io" }: ClusterConfiguration): string =>
  imageRepository;

/** The 6 of etcd 3.6: that of the image's tag, or else of the etcd that kubeadm brings. */
export function etcdMinorOf(configuration: ClusterConfiguration): number {
  const tagged = etcdVersionIn(String(configuration.etcd?.local?.imageTag));
  const minor = minorOf(versionOf(configuration));
  return tagged ? minorOf(tagged) : minor >= 37 ? 7 : minor >= 34 ? 6 : 5;
}
