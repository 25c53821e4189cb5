import { containerdConfigPath, registriesFolder } from "../../artifacts/runtime-files.ts";
import { dialectOf } from "../../kubeadm/dialect.ts";
import { allowsCgroupV1 } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { isRemovedKubeletFlag, removedKubeletFlags } from "../../kubeadm/removed-flags.ts";
import { containerdFit } from "../../kubeadm/versions.ts";
import type { Facts } from "../../node/facts.ts";
import type { KubeletSettings } from "../../node/records.ts";
import { softwareNeeds, type DesiredSoftware } from "./needs.ts";

export interface Obstacle {
  readonly message: string;
  readonly hint?: string;
}

/** Why the wanted kubelet would not run on a host. `current` is what it runs now, if it has joined. */
export function* runtimeObstacles(
  facts: Facts,
  desired: DesiredSoftware,
  current: KubeletSettings | undefined,
): Generator<Obstacle> {
  const { version, kubelet } = desired;
  const isNewVersion = desired.isNew || current?.version !== version;
  const refusesCgroups =
    facts.cgroupV1 && !facts.localHost && dialectOf(version).has("cgroupV2Only") && !allowsCgroupV1(kubelet);
  // A kubelet that already runs there without the pool's setting has it from elsewhere, as an adopted one may.
  if (refusesCgroups && (isNewVersion || (current && allowsCgroupV1(current))))
    yield {
      message: `it has cgroup v1, on which the kubelet of ${version} does not start`,
      hint: "Boot it with systemd.unified_cgroup_hierarchy=1 on the kernel's command line, or set failCgroupV1: false in the pool's kubelet.configuration.",
    };
  const containerd = facts.oldContainerdVersion ?? facts.containerdVersion;
  const { oldest } = containerdFit(version, containerd);
  if (isNewVersion && oldest)
    yield {
      message: `its containerd is ${containerd}, and Kubernetes ${version} needs ${oldest} or later`,
      hint: "Name a later one in runtime.version, or upgrade its package.",
    };
  // kubeadm's own file is rewritten without the flags that have been removed.
  const files = Object.entries(facts.kubeletUnit.flags).filter(([path]) => path !== kubeadmPaths.kubeletFlags);
  if (isNewVersion && files.length > 0 && softwareNeeds(facts, desired).takeover.unitFiles.length === 0) {
    for (const [path, flags] of files) yield* removedKubeletFlags(path, flags, version).map((message) => ({ message }));
  }
  yield* configurationObstacles(facts, desired);
}

function* configurationObstacles(
  { containerd }: Facts,
  { isNew, readsRegistries }: DesiredSoftware,
): Generator<Obstacle> {
  if (containerd?.damage) {
    const message = `${containerdConfigPath} or a file that it imports is not TOML, at ${containerd.damage}`;
    if (isNew) yield { message, hint: "Correct it, or move it away and keeladm writes one." };
  } else if (containerd && readsRegistries && !containerd.readsRegistries && (!isNew || containerd.hasOwnRegistries)) {
    yield {
      message: `${containerdConfigPath} must set the registries' config_path to ${registriesFolder}, and no mirrors, for artifacts.registries to work`,
    };
  }
}

/** The flags of kubeadm's, or from before adoption, that an upgrade takes off the kubelet's command line. */
export function droppedKubeletFlags({ kubeletUnit }: Facts, version: string): string[] {
  return (kubeletUnit.flags[kubeadmPaths.kubeletFlags] ?? []).filter((flag) => isRemovedKubeletFlag(flag, version));
}
