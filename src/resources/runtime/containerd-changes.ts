import { registriesFolder, usualCniFolder } from "../../artifacts/runtime-files.ts";
import type { HostFile } from "../../clients/host/files.ts";
import { isCri } from "../../spec/containerd/check.ts";
import { at, isTable, tableAt } from "../../spec/containerd/settings.ts";
import { asFile, load, setsCri, textsIn, withLongNames, type Document } from "./containerd-documents.ts";
import { parseContainerdSettings, type ContainerdSettings } from "./containerd-settings.ts";

export interface DesiredContainerd {
  readonly cgroupDriver: "systemd" | "cgroupfs";
  readonly readsRegistries: boolean;
  /** A network plugin's chart puts its program in the usual folder, wherever containerd looks. */
  readonly usualCniFolder: boolean;
  readonly localHost: boolean;
}

export const runcShim = "io.containerd.runc.v2";
/** An old `containerd config default` names these, which cannot run under cgroup v2. */
const oldRuncShims: readonly unknown[] = ["io.containerd.runc.v1", "io.containerd.runtime.v1.linux"];

/** What must change for Kubernetes, in words. */
export function containerdChanges(settings: ContainerdSettings, desired: DesiredContainerd): string[] {
  return [
    ...(settings.servesKubernetes ? [] : ["the CRI plugin turned on"]),
    ...(settings.cgroupDriver === desired.cgroupDriver
      ? []
      : [`SystemdCgroup = ${desired.cgroupDriver === "systemd"}`]),
    ...(desired.readsRegistries && !settings.readsRegistries ? [`registries from ${registriesFolder}`] : []),
    ...(desired.usualCniFolder && settings.cniFolder !== usualCniFolder ? [`CNI plugins from ${usualCniFolder}`] : []),
  ];
}

export function fitRuntimes({ root, runtime }: Document, desired: DesiredContainerd): void {
  const cri = tableAt(root, "plugins", runtime);
  const [handler = "runc"] = textsIn(at(cri, "containerd", "default_runtime_name"));
  // containerd 1 forgets a runtime's usual type once the file has a table for it.
  const usual = tableAt(cri, "containerd", "runtimes", handler);
  if (!usual.runtime_type || oldRuncShims.includes(usual.runtime_type)) usual.runtime_type = runcShim;
  // One kubelet has one cgroup driver, so a runtime that wraps runc, as NVIDIA's does, changes too.
  for (const each of Object.values(tableAt(cri, "containerd", "runtimes")).filter(isTable)) {
    if (each !== usual && each.runtime_type !== runcShim) continue;
    tableAt(each, "options").SystemdCgroup = desired.cgroupDriver === "systemd";
    if (desired.localHost) each.privileged_without_host_devices = true;
  }
}

function grant(document: Document, settings: ContainerdSettings, desired: DesiredContainerd): void {
  const { root, runtime, images } = document;
  const cri = tableAt(root, "plugins", runtime);
  fitRuntimes(document, desired);
  if (desired.localHost) Object.assign(cri, { restrict_oom_score_adj: true, disable_apparmor: true });
  if (desired.readsRegistries && !settings.readsRegistries)
    tableAt(root, "plugins", images, "registry").config_path = registriesFolder;
  // Where none is named, Debian's build looks in another folder than the project's own.
  const [cni, folder] = [tableAt(cri, "cni"), desired.usualCniFolder ? usualCniFolder : settings.cniFolder];
  const listed = textsIn(cni.bin_dirs);
  if (listed.length === 0) cni.bin_dir = folder;
  else if (!listed.includes(folder)) cni.bin_dirs = [folder, ...listed];
}

/** Those of `files` that must change, with all their other settings and none of their comments. */
export function amendContainerdConfig(
  files: readonly HostFile[],
  desired: DesiredContainerd,
  containerdVersion?: string,
): HostFile[] {
  const settings = parseContainerdSettings(files, containerdVersion);
  if (containerdChanges(settings, desired).length === 0) return [];
  return load(files).flatMap((found, index) => {
    const document = withLongNames(found);
    const { root } = document;
    const disabled = textsIn(root.disabled_plugins);
    const isGranted = index === 0 || setsCri(document);
    if (!isGranted && !disabled.some(isCri) && document === found) return [];
    if (disabled.some(isCri)) root.disabled_plugins = disabled.filter((name) => !isCri(name));
    if (isGranted) grant(document, settings, desired);
    return asFile(document);
  });
}
