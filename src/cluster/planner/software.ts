import { partOf, remakeHint, type Bundle, type BundlePart } from "../../artifacts/bundle-file.ts";
import { osPrograms, type OsProgram } from "../../artifacts/os-packages.ts";
import { packagedRepository } from "../../artifacts/root-files.ts";
import { containerdUnit, kubeletUnit, usualCniFolder } from "../../artifacts/runtime-files.ts";
import { architectures, ownArchitecture, runtimeParts, type RuntimePart } from "../../artifacts/source.ts";
import type { HostFile } from "../../host/files.ts";
import { imageRepositoryOf } from "../../kubeadm/cluster-configuration.ts";
import { knownCniFolders } from "../../node/facts-script.ts";
import type { Facts } from "../../node/facts.ts";
import { unitPath } from "../../node/paths.ts";
import { action, type Stage } from "../action.ts";
import { isControlPlane, readableBundles, whereIs } from "../observed.ts";
import type { Problem } from "../problem.ts";
import { hasJoined, reachedNodes, type ReachedNode, type Situation } from "../situation.ts";

const oldestNode = 20;

/** What a host lacks. Whatever it has is used as it is, but for Kubernetes' programs of another version. */
export interface SoftwareNeeds {
  readonly programs: readonly OsProgram[];
  readonly runtime: readonly RuntimePart[];
  readonly kubernetes: boolean;
  readonly containerdConfig: boolean;
  readonly units: readonly HostFile[];
  /** The note that tells kubeadm the names of images that were built from packages. */
  readonly imageNames: boolean;
}

export const usesPackages = ({ cluster, configuration, controlPlanes }: Situation): boolean =>
  configuration.imageRepository === packagedRepository ||
  (cluster.artifacts.from === "packages" && cluster.artifacts.bundles.length === 0 && !controlPlanes.some(hasJoined));

export const cniFolderOf = ({ containerd }: Facts): string => containerd?.cniFolder ?? usualCniFolder;

export function softwareNeeds(node: ReachedNode, situation: Situation): SoftwareNeeds {
  const { facts } = node;
  const { kubernetes, api } = situation.cluster;
  const lacks = (program: string): boolean => facts.missingPrograms.includes(program);
  const isUsed = (program: OsProgram): boolean => {
    if (program === "keepalived" || program === "curl") return isControlPlane(node) && api.loadBalancer !== undefined;
    return program !== "modprobe" || !facts.localHost;
  };
  // A node that works has a runtime, wherever that may be. A broken one is asked for its versions once it is cleared.
  const isNew = !hasJoined(node);
  const { kubeadm, kubelet } = facts.versions;
  const missing: Record<RuntimePart, boolean> = {
    containerd: isNew && lacks("containerd"),
    runc: isNew && lacks("runc"),
    "cni-plugins":
      isNew && knownCniFolders.includes(cniFolderOf(facts)) && !facts.cniFolders.includes(cniFolderOf(facts)),
    node: lacks("node") || Number.parseInt(facts.versions.node ?? "") < oldestNode,
  };
  const asked = facts.versions.kubeadm !== undefined || !node.record;
  return {
    programs: (Object.keys(osPrograms) as OsProgram[]).filter((program) => lacks(program) && isUsed(program)),
    runtime: runtimeParts.filter((part) => missing[part]),
    kubernetes:
      isNew && (lacks("kubeadm") || (asked && [kubeadm, kubelet].some((found) => found !== kubernetes.version))),
    containerdConfig: isNew && !facts.containerd,
    units: [containerdUnit, kubeletUnit].filter(({ path }) => isNew && !facts.unitFiles.map(unitPath).includes(path)),
    imageNames: isNew && !facts.images && usesPackages(situation),
  };
}

function describeNeeds(needs: SoftwareNeeds, version: string): string[] {
  const software = [...needs.programs, ...needs.runtime, ...(needs.kubernetes ? [`Kubernetes ${version}`] : [])];
  const settings = [
    ...(needs.containerdConfig ? ["a configuration for containerd"] : []),
    ...needs.units.map(({ path }) => path),
    ...(needs.imageNames ? ["the names of its images"] : []),
  ];
  return software.length > 0 ? software : settings;
}

export function installSoftware(situation: Situation, nodes: readonly ReachedNode[] = reachedNodes(situation)): Stage {
  return nodes.flatMap((node) => {
    const lacking = describeNeeds(softwareNeeds(node, situation), situation.cluster.kubernetes.version);
    return lacking.length > 0 ? [action("install-software", node, `it lacks ${lacking.join(", ")}`)] : [];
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
      describeNeeds(softwareNeeds(node, situation), version).length + unsentImages(situation, node.facts).length > 0,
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
  const { programs } = softwareNeeds(node, situation);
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
  if (systems.length > 0 && !systems.includes(facts.os.name) && softwareNeeds(node, situation).programs.length > 0)
    return refusal(`it runs ${facts.os.name}, and ${bundle.path} has the packages of ${systems.join(", ")}`);
  return undefined;
}
