// On a host, kubeadm chooses the images. No kubeadm runs for a hosted control plane, so these are its choices.
import { imageRepositoryOf, versionOf, type ClusterConfiguration } from "../cluster-configuration.ts";
import { defaultTags, packagedRepository } from "../images.ts";
import type { ComponentName } from "../paths.ts";

interface OwnImage {
  readonly imageRepository?: string;
  readonly imageTag?: string;
}

export function componentImage(name: ComponentName | "kube-proxy", configuration: ClusterConfiguration): string {
  const repository = imageRepositoryOf(configuration);
  if (name !== "etcd") return `${repository}/${name}:${configuration.kubernetesVersion}`;
  const { imageRepository = repository, imageTag = defaultTags(versionOf(configuration)).etcd } = (configuration.etcd
    ?.local ?? {}) as OwnImage;
  return `${imageRepository}/etcd:${imageTag}`;
}

export function corednsImage(configuration: ClusterConfiguration): string {
  const repository = imageRepositoryOf(configuration).replace(/^registry\.k8s\.io$/, "$&/coredns");
  const { imageRepository = repository, imageTag } = configuration.dns as OwnImage;
  return `${imageRepository}/coredns:${imageTag}`;
}

export const packagedNodeImage = `${packagedRepository}/node:24`;

/** For keeladm's own programs. */
export const defaultNodeImage = (configuration: ClusterConfiguration): string =>
  imageRepositoryOf(configuration) === packagedRepository ? packagedNodeImage : "docker.io/library/node:24-slim";
