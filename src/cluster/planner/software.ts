import { partOf, remakeHint, type Bundle, type BundlePart } from "../../artifacts/bundle-file.ts";
import { architectures, ownArchitecture } from "../../artifacts/source.ts";
import { imageRepositoryOf } from "../../kubeadm/cluster-configuration.ts";
import { packagedRepository } from "../../kubeadm/images.ts";
import type { Facts } from "../../node/facts.ts";
import {
  describeNeeds,
  restartsForeignContainerd,
  softwareNeeds,
  type SoftwareNeeds,
  type SoftwareWish,
} from "../../resources/software/needs.ts";
import { hasJoined, reachedNodes, type ReachedNode, type Situation } from "../../state/cluster-state.ts";
import { isControlPlane, readableBundles, whereIs } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { action, type Stage } from "../action.ts";

export const usesPackages = ({ cluster, configuration, controlPlanes }: Situation): boolean =>
  configuration.imageRepository === packagedRepository ||
  (cluster.artifacts.from === "packages" && cluster.artifacts.bundles.length === 0 && !controlPlanes.some(hasJoined));

export const softwareWish = (node: ReachedNode, situation: Situation): SoftwareWish => ({
  version: situation.cluster.kubernetes.version,
  isNew: !hasJoined(node),
  holdsVirtualIp: isControlPlane(node) && situation.cluster.api.loadBalancer !== undefined,
  usesPackages: usesPackages(situation),
  kubelet: node.pool.kubelet,
  cni: situation.cluster.network.cni.name,
  readsRegistries: situation.cluster.artifacts.registries.length > 0,
  poolFiles: node.pool.files.map(({ path }) => path),
});

const needsOf = (node: ReachedNode, situation: Situation): SoftwareNeeds =>
  softwareNeeds(node.facts, softwareWish(node, situation));

const reasonFor = (node: ReachedNode, situation: Situation): string =>
  [...describeNeeds(node.facts, softwareWish(node, situation))].join("; ");

export function installSoftware(situation: Situation, nodes: readonly ReachedNode[] = reachedNodes(situation)): Stage {
  return nodes.flatMap((node) => {
    const reason = reasonFor(node, situation);
    const impact = restartsForeignContainerd(node.facts, needsOf(node, situation)) ? "restart" : undefined;
    return reason ? [action("install-software", node, reason, impact)] : [];
  });
}

/** Of the bundles for the file's version and the host's architecture, one with its packages if there is any. */
export function bundleFor(situation: Situation, { architecture, os }: Facts): Bundle | undefined {
  const fitting = readableBundles(situation).filter(
    (bundle) =>
      bundle.kubernetesVersion === situation.cluster.kubernetes.version && bundle.architecture === architecture,
  );
  return fitting.find((bundle) => partOf(bundle, "os-packages", os.name)) ?? fitting[0];
}

export function unsentImages(situation: Situation, facts: Facts): BundlePart[] {
  const parts = bundleFor(situation, facts)?.parts ?? [];
  return parts.filter(({ kind, sha256 }) => kind === "extra-image" && !facts.loadedImages.includes(sha256));
}

export function loadImages(situation: Situation): Stage {
  return reachedNodes(situation).flatMap((node) => {
    const names = unsentImages(situation, node.facts).map(({ name }) => name);
    return names.length > 0 ? [action("load-images", node, `it has not been sent ${names.join(", ")}`)] : [];
  });
}

/** The nodes that will be sent a program or an image. */
function nodesToSupply(situation: Situation): ReachedNode[] {
  const { version } = situation.cluster.kubernetes;
  return reachedNodes(situation).filter(
    (node) =>
      !hasJoined(node) ||
      node.record?.kubelet.version !== version ||
      reasonFor(node, situation) !== "" ||
      unsentImages(situation, node.facts).length > 0,
  );
}

export function bundlesInUse(situation: Situation): Set<Bundle> {
  return new Set(nodesToSupply(situation).flatMap(({ facts }) => bundleFor(situation, facts) ?? []));
}

/** Why a host cannot be given what it lacks. */
export function supplyProblems(situation: Situation): Problem[] {
  const nodes = nodesToSupply(situation);
  const unreadable = (situation.bundles ?? []).filter((bundle) => "message" in bundle);
  if (nodes.length > 0 && unreadable.length > 0) return unreadable;
  return nodes.flatMap((node) => {
    const problem =
      obstacleFor(node, situation) ?? (situation.bundles?.length ? bundleObstacle(node, situation) : undefined);
    return problem ? [{ ...whereIs(node), ...problem }] : [];
  });
}

function obstacleFor(node: ReachedNode, situation: Situation): Problem | undefined {
  const { architecture, os } = node.facts;
  const { programs } = needsOf(node, situation);
  if (!architectures.some((known) => known === architecture))
    return { message: `it is ${architecture}, and keeladm installs on ${architectures.join(" and ")}` };
  if (programs.length > 0 && !os.family)
    return { message: `keeladm cannot install packages on ${os.name}; install ${programs.join(", ")} by hand` };
  if (usesPackages(situation) && !situation.bundles?.length && architecture !== ownArchitecture)
    return { message: `it is ${architecture}, and what is built from packages here is ${ownArchitecture}` };
  return undefined;
}

function bundleObstacle(node: ReachedNode, situation: Situation): Problem | undefined {
  const { facts } = node;
  const refusal = (message: string): Problem => ({ message, hint: remakeHint, unsafe: true });
  const bundle = bundleFor(situation, facts);
  if (!bundle) {
    const listed = readableBundles(situation).map(
      (each) => `${each.path} is for ${each.kubernetesVersion} on ${each.architecture}`,
    );
    return refusal(
      `it needs Kubernetes ${situation.cluster.kubernetes.version} on ${facts.architecture}, but ${listed.join(", and ")}`,
    );
  }
  const repository = imageRepositoryOf(situation.configuration);
  if (bundle.imageRepository !== repository)
    return refusal(
      `the cluster's images are named ${repository}/…, and those in ${bundle.path} ${bundle.imageRepository}/…`,
    );
  const systems = bundle.parts.filter(({ kind }) => kind === "os-packages").map(({ name }) => name);
  if (systems.length > 0 && !systems.includes(facts.os.name) && needsOf(node, situation).programs.length > 0)
    return refusal(`it runs ${facts.os.name}, and ${bundle.path} has the packages of ${systems.join(", ")}`);
  return undefined;
}
