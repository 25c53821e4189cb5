// A node keeps a copy of the kubelet's files and the manifests as kubeadm wrote them from the cluster file. So a plan sees
// an edit with no run of kubeadm, and a repair needs no API.

import { script, type Host } from "../clients/host/host.ts";
import { exclusively } from "../clients/host/lock.ts";
import { run } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { components, kubeadmPaths, manifestPath } from "../kubeadm/paths.ts";
import { nodePaths } from "./paths.ts";
import printText from "./scripts/print-drifted-files.sh";
import saveText from "./scripts/save-baseline.sh";

export const kubeletFiles: readonly string[] = [kubeadmPaths.kubeletConfig, kubeadmPaths.kubeletFlags];
export const baselineFiles: readonly string[] = [...kubeletFiles, ...components.map(manifestPath)];

/** A file that is not as its copy. Each text is empty where its file is missing. */
export interface DriftedFile {
  readonly path: string;
  readonly content: string;
  readonly baseline: string;
}

export const printDriftedFiles: string = shell(printText, {
  node_record: nodePaths.record,
  baseline_dir: nodePaths.baseline,
  baseline_files: baselineFiles,
});

export function parseDriftedFiles(output: string): DriftedFile[] {
  return output
    .split("\x1e")
    .slice(1)
    .map((part) => {
      const [path = "", content = "", baseline = ""] = part.split("\x1f");
      return { path, content, baseline };
    });
}

export const saveBaselineFunction: string = shell(saveText, {
  baseline_dir: nodePaths.baseline,
  saved_version: nodePaths.kubeletVersion,
  kubelet_config: kubeadmPaths.kubeletConfig,
});

/** Each of `paths` becomes the copy of the file of its name. */
export async function saveBaseline(host: Host, paths: readonly string[]): Promise<void> {
  await run(host, exclusively(script(`${saveBaselineFunction}save_baseline "$@"`, ...paths)));
}
