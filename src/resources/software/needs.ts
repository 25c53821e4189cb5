import { osPrograms, type OsProgram } from "../../artifacts/os-packages.ts";
import { containerdConfigPath, containerdUnit, kubeletUnit, usualCniFolder } from "../../artifacts/runtime-files.ts";
import { runtimeParts, type RuntimePart } from "../../artifacts/source.ts";
import type { HostFile } from "../../clients/host/files.ts";
import { holdsKubernetes, type Facts } from "../../node/facts.ts";
import { unitPath } from "../../node/paths.ts";
import type { Cni, Kubelet } from "../../spec/cluster.ts";
import { containerdChanges, type DesiredContainerd } from "../runtime/containerd-changes.ts";
import { extraArgsPaths, unitTakeoverFiles } from "./kubelet-unit.ts";
import { knownCniFolders } from "./runtime-parts/places.ts";
import type { KubeletTakeover } from "./take-over-kubelet.ts";

const oldestNode = 20;

export interface DesiredSoftware {
  readonly version: string;
  /** It has not joined. */
  readonly isNew: boolean;
  readonly holdsVirtualIp: boolean;
  readonly usesPackages: boolean;
  readonly kubelet: Kubelet;
  readonly cni: Cni["name"];
  /** The file has `artifacts.registries`. */
  readonly readsRegistries: boolean;
  /** The paths of its pool's `files`. */
  readonly poolFiles: readonly string[];
}

/** What a host lacks, and what must change in the containerd and the kubelet that it came with. */
export interface SoftwareNeeds {
  readonly programs: readonly OsProgram[];
  readonly runtime: readonly RuntimePart[];
  readonly kubernetes: boolean;
  readonly containerdConfig: boolean;
  /** In words. */
  readonly containerdChanges: readonly string[];
  readonly takeover: KubeletTakeover;
  readonly units: readonly HostFile[];
  /** The note that tells kubeadm the names of images that were built from packages. */
  readonly imageNames: boolean;
}

export const desiredContainerdOf = (
  { localHost }: Facts,
  { kubelet, cni, readsRegistries }: DesiredSoftware,
): DesiredContainerd => ({
  cgroupDriver:
    (kubelet.extraArgs["cgroup-driver"] ?? kubelet.configuration.cgroupDriver) === "cgroupfs" ? "cgroupfs" : "systemd",
  readsRegistries,
  usualCniFolder: cni !== "bridge" && cni !== "none",
  localHost,
});

/** A configuration that the user's cluster file puts there is not keeladm's to change. */
export const isPoolsContainerd = ({ containerd }: Facts, { poolFiles }: DesiredSoftware): boolean =>
  (containerd?.paths ?? [containerdConfigPath]).some((path) => poolFiles.includes(path));

/** Pods may still run on a broken node, so its containerd and kubelet are left until it has been cleared. */
export const isEmpty = (facts: Facts, { isNew }: DesiredSoftware): boolean => isNew && !holdsKubernetes(facts);

function changesToContainerd(facts: Facts, desired: DesiredSoftware): string[] {
  if (!facts.containerd || !isEmpty(facts, desired) || isPoolsContainerd(facts, desired)) return [];
  const changes = containerdChanges(facts.containerd, desiredContainerdOf(facts, desired));
  return changes.length === 0 && facts.containerdRestartDue ? ["to read its changed settings"] : changes;
}

export function cniFolderOf(facts: Facts, desired: DesiredSoftware): string {
  const isMoved = desiredContainerdOf(facts, desired).usualCniFolder && changesToContainerd(facts, desired).length > 0;
  return isMoved ? usualCniFolder : (facts.containerd?.cniFolder ?? usualCniFolder);
}

export function softwareNeeds(facts: Facts, desired: DesiredSoftware): SoftwareNeeds {
  const { version, isNew, holdsVirtualIp, usesPackages } = desired;
  const cniFolder = cniFolderOf(facts, desired);
  const lacks = (program: string): boolean => facts.missingPrograms.includes(program);
  const isUsed = (program: OsProgram): boolean => {
    if (program === "keepalived" || program === "curl") return holdsVirtualIp;
    return program !== "modprobe" || !facts.localHost;
  };
  // A node that works has a runtime, wherever that may be. A broken one is asked for its versions once it is cleared.
  const { kubeadm, kubelet } = facts.versions;
  const missing: Record<RuntimePart, boolean> = {
    containerd: isNew && lacks("containerd"),
    runc: isNew && lacks("runc"),
    "cni-plugins": isNew && knownCniFolders.includes(cniFolder) && !facts.cniFolders.includes(cniFolder),
    node: lacks("node") || Number.parseInt(facts.versions.node ?? "") < oldestNode,
  };
  const asked = facts.versions.kubeadm !== undefined || !facts.record;
  return {
    programs: (Object.keys(osPrograms) as OsProgram[]).filter((program) => lacks(program) && isUsed(program)),
    runtime: runtimeParts.filter((part) => missing[part]),
    kubernetes: isNew && (lacks("kubeadm") || (asked && [kubeadm, kubelet].some((found) => found !== version))),
    containerdConfig: isNew && !facts.containerd,
    containerdChanges: changesToContainerd(facts, desired),
    takeover: isEmpty(facts, desired)
      ? { programs: facts.packagedPrograms, unitFiles: unitTakeoverFiles(facts.kubeletUnit, desired.poolFiles) }
      : { programs: [], unitFiles: [] },
    units: [containerdUnit, kubeletUnit].filter(({ path }) => isNew && !facts.unitFiles.map(unitPath).includes(path)),
    imageNames: isNew && !facts.images && usesPackages,
  };
}

function describeLacks(needs: SoftwareNeeds, version: string): string[] {
  const software = [...needs.programs, ...needs.runtime, ...(needs.kubernetes ? [`Kubernetes ${version}`] : [])];
  const settings = [
    ...(needs.containerdConfig ? ["a configuration for containerd"] : []),
    ...needs.units.map(({ path }) => path),
    ...(needs.imageNames ? ["the names of its images"] : []),
  ];
  return software.length > 0 ? software : settings;
}

/** It runs, and may serve something else, such as Docker. */
export const runsForeignContainerd = ({ activeUnits, containerd }: Facts): boolean =>
  activeUnits.includes("containerd.service") && !containerd?.isOwn;

export const restartsForeignContainerd = (facts: Facts, needs: SoftwareNeeds): boolean =>
  (needs.containerdConfig || needs.containerdChanges.length > 0) && runsForeignContainerd(facts);

/** Each a clause of a plan's reason. None if the host needs nothing. */
export function* describeNeeds(facts: Facts, desired: DesiredSoftware): Generator<string> {
  const needs = softwareNeeds(facts, desired);
  const lacks = describeLacks(needs, desired.version);
  if (lacks.length > 0) yield `it lacks ${lacks.join(", ")}`;
  if (needs.containerdChanges.length > 0) yield `its containerd needs ${needs.containerdChanges.join(", ")}`;
  const { programs, unitFiles } = needs.takeover;
  if (programs.length > 0) yield `/usr/local/bin takes over from its packages' ${programs.join(", ")}`;
  if (unitFiles.length === 0) return;
  yield "its own kubelet is stopped, and keeladm's unit takes over";
  for (const path of extraArgsPaths.filter((each) => !desired.poolFiles.includes(each))) {
    const flags = facts.kubeletUnit.flags[path] ?? [];
    if (flags.length > 0) yield `${path} is no longer read, with its ${flags.map((name) => `--${name}`).join(", ")}`;
  }
}
