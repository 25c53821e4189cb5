import { posix } from "node:path";
import { kubeletUnit } from "../../artifacts/runtime-files.ts";
import type { HostFile } from "../../clients/host/files.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";

/** How systemd starts a host's kubelet. */
export interface KubeletUnit {
  /** The file of the unit, where keeladm did not write it. */
  readonly foreignPath: string | undefined;
  /** The drop-ins in force that replace the command. */
  readonly overrides: readonly string[];
  /** The names of the flags that the command gets, by the files that set them. */
  readonly flags: Readonly<Record<string, readonly string[]>>;
}

/** Where Debian's and Red Hat's packages take `KUBELET_EXTRA_ARGS` from. */
export const extraArgsPaths: readonly string[] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];

/** As words of shell. Of two files with one name, systemd reads the first. */
export const kubeletFilePatterns = [
  "/{etc,usr/local/lib,usr/lib,lib}/systemd/system/kubelet.service{,.d/*.conf}",
  ...extraArgsPaths,
  kubeadmPaths.kubeletFlags,
].join(" ");

const ownMark = "# This leaves the first start to kubeadm.";

/** `files` are those of `kubeletFilePatterns`, in that order. */
export function parseKubeletUnit(files: readonly HostFile[]): KubeletUnit {
  const isOfUnit = ({ path }: HostFile): boolean => path.includes("/systemd/");
  const parts = files
    .filter(isOfUnit)
    .filter(
      ({ path }, index, all) => all.findIndex((other) => posix.basename(other.path) === posix.basename(path)) === index,
    );
  const settingsOf = ({ content }: HostFile): string => content.replace(/^\s*[#;].*/gm, "");
  const read = files.filter((file) => !isOfUnit(file) && parts.some((part) => settingsOf(part).includes(file.path)));
  const unit = parts.find(({ path }) => path.endsWith(".service"));
  const flagsIn = (file: HostFile): string[] =>
    [...settingsOf(file).matchAll(/(?<![\w-])--(\w[\w-]*)/g)].map(([, name = ""]) => name);
  return {
    foreignPath: unit?.content.includes(ownMark) ? undefined : unit?.path,
    overrides: parts.filter((part) => part !== unit && /^\s*ExecStart\s*=/m.test(part.content)).map(({ path }) => path),
    flags: Object.fromEntries([...parts, ...read].map((file) => [file.path, flagsIn(file)])),
  };
}

/**
 * The files that put keeladm's unit in the place of a package's, and keep it there when the package is upgraded. The unit
 * comes last. `poolFiles` are the user's own choice, and stay in force.
 */
export function unitTakeoverFiles({ foreignPath, overrides }: KubeletUnit, poolFiles: readonly string[]): HostFile[] {
  const foreign = overrides.filter((path) => !poolFiles.includes(path));
  if (poolFiles.includes(kubeletUnit.path) || (foreignPath === undefined && foreign.length === 0)) return [];
  // kubeadm's package, which has the first, may be installed later.
  const names = new Set(["10-kubeadm.conf", ...foreign.map((path) => posix.basename(path))]);
  const masks = [...names].map((name) => ({
    path: `${kubeletUnit.path}.d/${name}`,
    content: "# keeladm runs its own kubelet. This hides the drop-in of the same name, until destroy.\n",
    mode: 0o644,
  }));
  const extra = extraArgsPaths.find((path) => poolFiles.includes(path));
  const content = extra
    ? kubeletUnit.content.replace(/^ExecStart=.*/m, (line) => `EnvironmentFile=-${extra}\n${line} $KUBELET_EXTRA_ARGS`)
    : kubeletUnit.content;
  return [...masks.filter(({ path }) => !poolFiles.includes(path)), { ...kubeletUnit, content }];
}
