// Where keeladm puts containerd, runc, the CNI plugins and Node on a host.
import { usualCniFolder } from "../../../artifacts/runtime-files.ts";
import type { RuntimePart } from "../../../artifacts/source.ts";
import { nodePaths } from "../../../node/paths.ts";

/** Where the CNI plugins' own release and the distributions put them. */
export const knownCniFolders: readonly string[] = [usualCniFolder, "/usr/lib/cni", "/usr/libexec/cni"];

const containerdFolder = "/usr/local/bin";
export const containerdProgram = `${containerdFolder}/containerd`;

export const folderOf = (part: RuntimePart, cniFolder: string): string =>
  ({ containerd: containerdFolder, runc: "/usr/local/sbin", "cni-plugins": cniFolder, node: nodePaths.nodeRuntime })[
    part
  ];

/** The program that stands for each part, below its folder. */
export const mainPrograms: Readonly<Record<RuntimePart, string>> = {
  containerd: "containerd",
  runc: "runc",
  "cni-plugins": "bridge",
  node: "bin/node",
};

/** A file for each part, with its main program's size and time, and its release. Like the programs, it outlives `destroy`. */
export const receiptsFolder = "/opt/keeladm/installed";

/** Holds the programs as they were, from before an upgrade until the new ones have shown that they work. */
export const upgradeUndo = `${nodePaths.state}/runtime-undo`;
export const upgradeRecordPath = `${upgradeUndo}/upgrade.json`;

/** Beside the staged versions of Kubernetes. Below it, each file has the path that it will have on the host. */
export const stagedNameOf = ({ part, to }: { readonly part: RuntimePart; readonly to: string }): string =>
  `${part}-${to}`;
