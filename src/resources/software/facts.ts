import { nodePrograms } from "../../artifacts/source.ts";
import { lines } from "../../clients/host/run.ts";
import { nodePaths } from "../../node/paths.ts";
import { parseFiles, printFiles } from "../../node/probed-files.ts";
import { printFile, printListing, type Probe, type Sections } from "../../node/probes.ts";
import { containerdUndo, printContainerdConfig, runtimeRecordPath } from "../runtime/configuration-files.ts";
import { parseContainerdSettings, type ContainerdSettings } from "../runtime/containerd-settings.ts";
import { decodeWritten, type WrittenSetting } from "../runtime/own-settings.ts";
import { kubeletFilePatterns, parseKubeletUnit, type KubeletUnit } from "./kubelet-unit.ts";
import { parsePartFacts, partCommands, type PartFacts } from "./runtime-parts/facts.ts";
import { knownCniFolders } from "./runtime-parts/places.ts";

export interface RuntimeFacts extends PartFacts {
  readonly stagedVersions: readonly string[];
  readonly loadedImages: readonly string[];
  /** Of containerd and the kubelet, the units that are installed. */
  readonly unitFiles: readonly string[];
  readonly containerdVersion: string | undefined;
  /** `undefined` if it has no configuration. */
  readonly containerd: ContainerdSettings | undefined;
  /** A run that was killed has changed the configuration, and not restarted containerd. */
  readonly containerdRestartDue: boolean;
  readonly writtenSettings: readonly WrittenSetting[];
  /** Those of the known folders that hold the standard CNI plugins. */
  readonly cniFolders: readonly string[];
  /** The hybrid layout counts, as it does for the kubelet. */
  readonly cgroupV1: boolean;
  readonly kubeletUnit: KubeletUnit;
  /** Those of Kubernetes' programs that are found outside /usr/local, where a package manager would replace them. */
  readonly packagedPrograms: readonly string[];
}

declare module "../../node/facts.ts" {
  interface Facts extends RuntimeFacts {}
}

const commands = {
  staged: printListing(nodePaths.versions),
  loadedImages: printListing(nodePaths.loadedImages),
  unitFiles: `for path in /{etc,lib,usr/lib,usr/local/lib}/systemd/system/{containerd,kubelet}.service; do [[ -e $path ]] && echo "\${path##*/}"; done`,
  // The shim comes with containerd, and starts in a fraction of its time.
  containerdVersion: "containerd-shim-runc-v2 -v || containerd --version",
  containerdConfig: printContainerdConfig,
  containerdRestartDue: `[[ -e ${containerdUndo} ]] && echo yes`,
  runtimeRecord: printFile(runtimeRecordPath),
  cniFolders: `for path in ${knownCniFolders.join(" ")}; do [[ -x $path/bridge ]] && echo $path; done`,
  cgroupV1: "[[ -e /sys/fs/cgroup/cgroup.controllers ]] || echo yes",
  kubeletFiles: printFiles(kubeletFilePatterns),
  packagedPrograms: `for name in ${nodePrograms.join(" ")}; do hash $name && [[ \${BASH_CMDS[$name]} != /usr/local/* ]] && echo $name; done`,
  ...partCommands,
};

function parse(text: Sections<typeof commands>, label: string): RuntimeFacts {
  const [, containerdVersion] = /\sv?(\d+\.\d+\.\d+)/.exec(text("containerdVersion")) ?? [];
  const configFiles = parseFiles(text("containerdConfig"));
  return {
    stagedVersions: lines(text("staged")),
    loadedImages: lines(text("loadedImages")),
    unitFiles: lines(text("unitFiles")),
    containerdVersion,
    containerd: configFiles.length > 0 ? parseContainerdSettings(configFiles, containerdVersion) : undefined,
    containerdRestartDue: text("containerdRestartDue") !== "",
    writtenSettings: decodeWritten(text("runtimeRecord"), label),
    cniFolders: lines(text("cniFolders")),
    cgroupV1: text("cgroupV1") !== "",
    kubeletUnit: parseKubeletUnit(parseFiles(text("kubeletFiles"))),
    packagedPrograms: lines(text("packagedPrograms")),
    ...parsePartFacts(text, label),
  };
}

export const runtimeProbe: Probe = { commands, parse };
