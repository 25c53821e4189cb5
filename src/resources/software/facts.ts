import { posix } from "node:path";
import { containerdConfigPath, usualCniFolder } from "../../artifacts/runtime-files.ts";
import { nodePrograms } from "../../artifacts/source.ts";
import { lines } from "../../clients/host/run.ts";
import { resolvedConfPath } from "../../kubeadm/node-configuration.ts";
import { parseFiles, printFiles } from "../../node/probed-files.ts";
import type { Sections } from "../../node/probes.ts";
import { parseContainerdSettings, type ContainerdSettings } from "../runtime/containerd-settings.ts";
import { kubeletFilePatterns, parseKubeletUnit, type KubeletUnit } from "./kubelet-unit.ts";

export interface RuntimeFacts {
  /** Of containerd and the kubelet, the units that are installed. */
  readonly unitFiles: readonly string[];
  readonly containerdVersion: string | undefined;
  /** `undefined` if it has no configuration. */
  readonly containerd: ContainerdSettings | undefined;
  /** A run that was killed has changed the configuration, and not restarted containerd. */
  readonly containerdRestartDue: boolean;
  /** Those of the known folders that hold the standard CNI plugins. */
  readonly cniFolders: readonly string[];
  /** The hybrid layout counts, as it does for the kubelet. */
  readonly cgroupV1: boolean;
  readonly runsResolved: boolean;
  readonly kubeletUnit: KubeletUnit;
  /** Those of Kubernetes' programs that are found outside /usr/local, where a package manager would replace them. */
  readonly packagedPrograms: readonly string[];
}

/** Where the CNI plugins' own release and the distributions put them. */
export const knownCniFolders: readonly string[] = [usualCniFolder, "/usr/lib/cni", "/usr/libexec/cni"];

/** On tmpfs, since a reboot restarts it too. */
export const containerdRestartDue = "/run/keeladm-containerd-restart-due";

/** The main file, and every file that a string in it names. Which of those it imports is for the TOML parser to say. */
export const printContainerdConfig = `[[ ! -e ${containerdConfigPath} ]] || { ${printFiles(containerdConfigPath)}
    [[ $text != *imports* ]] || (cd ${posix.dirname(containerdConfigPath)}
      ${printFiles(`$(grep -oP "[\\"']\\K[^\\"' ]+\\.toml(?=[\\"'])" ${containerdConfigPath})`)}); }`;

export const runtimeProbes = {
  unitFiles: `for path in /{etc,lib,usr/lib,usr/local/lib}/systemd/system/{containerd,kubelet}.service; do [[ -e $path ]] && echo "\${path##*/}"; done`,
  // The shim comes with containerd, and starts in a fraction of its time.
  containerdVersion: "containerd-shim-runc-v2 -v || containerd --version",
  containerdConfig: printContainerdConfig,
  containerdRestartDue: `[[ -e ${containerdRestartDue} ]] && echo yes`,
  cniFolders: `for path in ${knownCniFolders.join(" ")}; do [[ -x $path/bridge ]] && echo $path; done`,
  cgroupV1: "[[ -e /sys/fs/cgroup/cgroup.controllers ]] || echo yes",
  runsResolved: `[[ -e ${resolvedConfPath} ]] && echo yes`,
  kubeletFiles: printFiles(kubeletFilePatterns),
  packagedPrograms: `for name in ${nodePrograms.join(" ")}; do hash $name && [[ \${BASH_CMDS[$name]} != /usr/local/* ]] && echo $name; done`,
};

export function parseRuntimeFacts(text: Sections<typeof runtimeProbes>): RuntimeFacts {
  const [, containerdVersion] = /\sv?(\d+\.\d+\.\d+)/.exec(text("containerdVersion")) ?? [];
  const configFiles = parseFiles(text("containerdConfig"));
  return {
    unitFiles: lines(text("unitFiles")),
    containerdVersion,
    containerd: configFiles.length > 0 ? parseContainerdSettings(configFiles, containerdVersion) : undefined,
    containerdRestartDue: text("containerdRestartDue") !== "",
    cniFolders: lines(text("cniFolders")),
    cgroupV1: text("cgroupV1") !== "",
    runsResolved: text("runsResolved") !== "",
    kubeletUnit: parseKubeletUnit(parseFiles(text("kubeletFiles"))),
    packagedPrograms: lines(text("packagedPrograms")),
  };
}
