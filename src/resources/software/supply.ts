import { partOf, remakeHint, type Bundle, type BundlePart } from "../../artifacts/bundle-file.ts";
import { architectures, ownArchitecture } from "../../artifacts/source.ts";
import type { ArtifactSupply, SourceRequest } from "../../engine/context.ts";
import { imageRepositoryOf } from "../../kubeadm/cluster-configuration.ts";
import { packagedRepository } from "../../kubeadm/images.ts";
import type { Facts } from "../../node/facts.ts";
import { hasJoined, reachedNodes, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { isControlPlane, readableBundles, whereIs } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import type { ImageNeeds } from "../runtime/images.ts";
import { describeNeeds, softwareNeeds, type DesiredSoftware } from "./needs.ts";
import { runsOtherVersion } from "./versions.ts";

export const usesPackages = ({ cluster, configuration, controlPlanes }: ClusterState): boolean =>
  configuration.imageRepository === packagedRepository ||
  (cluster.artifacts.from === "packages" && cluster.artifacts.bundles.length === 0 && !controlPlanes.some(hasJoined));

export const desiredSoftwareOf = (node: ReachedNode, state: ClusterState): DesiredSoftware => ({
  version: state.cluster.kubernetes.version,
  isNew: !hasJoined(node),
  holdsVirtualIp: isControlPlane(node) && state.cluster.api.loadBalancer?.keepalived !== undefined,
  usesPackages: usesPackages(state),
  kubelet: node.pool.kubelet,
  cni: state.cluster.network.cni.name,
  readsRegistries: state.cluster.artifacts.registries.length > 0,
  poolFiles: node.pool.files.map(({ path }) => path),
});

/** Of the bundles for the file's version and the host's architecture, one with its packages if there is any. */
export function bundleFor(
  state: ClusterState,
  { architecture, os }: Facts,
  version: string = state.cluster.kubernetes.version,
): Bundle | undefined {
  const fitting = readableBundles(state).filter(
    (bundle) => bundle.kubernetesVersion === version && bundle.architecture === architecture,
  );
  return fitting.find((bundle) => partOf(bundle, "os-packages", os.name)) ?? fitting[0];
}

export const sourceRequestOf = (state: ClusterState, facts: Facts): SourceRequest => ({
  version: state.cluster.kubernetes.version,
  architecture: facts.architecture,
  bundle: bundleFor(state, facts),
  usesPackages: usesPackages(state),
});

/** Which of Kubernetes' own images a node needs, and where they come from. */
export interface ImageRequest extends Pick<ImageNeeds, "role" | "configuration" | "extras"> {
  readonly source: SourceRequest;
}

export function imageRequestOf(state: ClusterState, { role, facts, pool }: ReachedNode): ImageRequest {
  // A local container starts with it, and a local virtual machine could not pull it.
  const lacksBusybox = pool.local?.vm && usesPackages(state) && !state.bundles?.length;
  const extras = lacksBusybox ? [`${packagedRepository}/busybox:1`] : [];
  return { role, configuration: state.configuration, source: sourceRequestOf(state, facts), extras };
}

export const imageNeedsOf = (request: ImageRequest, supply: ArtifactSupply): ImageNeeds => ({
  ...request,
  source: () => supply.source(request.source),
});

export function unsentImages(state: ClusterState, facts: Facts): BundlePart[] {
  const parts = bundleFor(state, facts)?.parts ?? [];
  return parts.filter(({ kind, sha256 }) => kind === "extra-image" && !facts.loadedImages.includes(sha256));
}

/** It will be sent a program or an image. */
const needsSupply = (node: ReachedNode, state: ClusterState): boolean =>
  !hasJoined(node) ||
  runsOtherVersion(node, state.cluster.kubernetes.version) ||
  [...describeNeeds(node.facts, desiredSoftwareOf(node, state))].length > 0 ||
  unsentImages(state, node.facts).length > 0;

export function bundlesInUse(state: ClusterState): Set<Bundle> {
  return new Set(
    reachedNodes(state).flatMap((node) => {
      const bundle = bundleFor(state, node.facts);
      return bundle && needsSupply(node, state) ? bundle : [];
    }),
  );
}

/** Why a host cannot be given what it lacks. */
export function supplyProblems(state: ClusterState): Problem[] {
  const nodes = reachedNodes(state);
  const unreadable = (state.bundles ?? []).filter((bundle) => "message" in bundle);
  if (unreadable.length > 0) return nodes.some((node) => needsSupply(node, state)) ? unreadable : [];
  return nodes.flatMap((node) => {
    const problem = obstacleFor(node, state) ?? (state.bundles?.length ? bundleObstacle(node, state) : undefined);
    return problem && needsSupply(node, state) ? [{ ...whereIs(node), ...problem }] : [];
  });
}

function obstacleFor(node: ReachedNode, state: ClusterState): Problem | undefined {
  const { architecture, os } = node.facts;
  if (!architectures.some((known) => known === architecture))
    return { message: `it is ${architecture}, and keeladm installs on ${architectures.join(" and ")}` };
  const programs = os.family ? [] : softwareNeeds(node.facts, desiredSoftwareOf(node, state)).programs;
  if (programs.length > 0)
    return { message: `keeladm cannot install packages on ${os.name}; install ${programs.join(", ")} by hand` };
  if (usesPackages(state) && !state.bundles?.length && architecture !== ownArchitecture)
    return { message: `it is ${architecture}, and what is built from packages here is ${ownArchitecture}` };
  return undefined;
}

function bundleObstacle(node: ReachedNode, state: ClusterState): Problem | undefined {
  const { facts } = node;
  const refusal = (message: string): Problem => ({ message, hint: remakeHint, unsafe: true });
  const bundle = bundleFor(state, facts);
  if (!bundle) {
    const listed = readableBundles(state).map(
      (each) => `${each.path} is for ${each.kubernetesVersion} on ${each.architecture}`,
    );
    return refusal(
      `it needs Kubernetes ${state.cluster.kubernetes.version} on ${facts.architecture}, but ${listed.join(", and ")}`,
    );
  }
  const repository = imageRepositoryOf(state.configuration);
  if (bundle.imageRepository !== repository)
    return refusal(
      `the cluster's images are named ${repository}/…, and those in ${bundle.path} ${bundle.imageRepository}/…`,
    );
  const systems = bundle.parts.filter(({ kind }) => kind === "os-packages").map(({ name }) => name);
  if (
    systems.length > 0 &&
    !systems.includes(facts.os.name) &&
    softwareNeeds(node.facts, desiredSoftwareOf(node, state)).programs.length > 0
  )
    return refusal(`it runs ${facts.os.name}, and ${bundle.path} has the packages of ${systems.join(", ")}`);
  return undefined;
}
