import { nodePrograms } from "../../artifacts/source.ts";
import { readTextFile, writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import {
  kubeletPatch,
  kubeletPatchName,
  replaceKubeletFlags,
  resolvedConfPath,
  type PatchedNode,
} from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { awaitHealthy } from "../../node/components.ts";
import { runKubeadm, type KubeadmOptions } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import type { KubeletSettings } from "../../node/records.ts";
import { previousKubeletFlags } from "../../node/undo.ts";
import type { Timeout } from "../../wait.ts";
import { installPrograms } from "../software/programs.ts";

export function kubeletPatchFile(node: PatchedNode): HostFile {
  return { path: `${nodePaths.patches}/${kubeletPatchName}`, content: JSON.stringify(kubeletPatch(node)) };
}

export interface KubeletChange {
  readonly current: KubeletSettings;
  readonly wanted: KubeletSettings;
  readonly nodeIp: string;
  readonly localHost: boolean;
}

// An adopted cluster may name a file of its own for all its nodes, which then stays.
const lacksResolvedScript = `
[[ -e ${resolvedConfPath} ]] || grep -qP '^resolvConf: (?!/etc/resolv.conf$|${resolvedConfPath}$)' ${kubeadmPaths.kubeletConfig} || echo yes`;

/** Within a change that can be undone. A new version must have been staged. */
export async function rewriteKubelet(
  host: Host,
  { current, wanted, nodeIp, localHost }: KubeletChange,
  options: KubeadmOptions,
): Promise<void> {
  if (wanted.version !== current.version) await installPrograms(host, wanted.version, nodePrograms);
  // Where a pool has stopped overriding the node's address, the usual one comes back.
  const flags = { ...("node-ip" in current.extraArgs && { "node-ip": nodeIp }), ...wanted.extraArgs };
  const previous = await readTextFile(host, previousKubeletFlags);
  const content = replaceKubeletFlags(previous, current.extraArgs, flags, wanted.version);
  const lacksResolved = (await run(host, script(lacksResolvedScript))) !== "";
  await writeFiles(host, [
    kubeletPatchFile({ kubelet: wanted, localHost, lacksResolved }),
    { path: kubeadmPaths.kubeletFlags, content, mode: 0o644 },
  ]);
  const phases = ["upgrade", "node", "--skip-phases=preflight,control-plane,addon", `--patches=${nodePaths.patches}`];
  await runKubeadm(host, phases, options);
}

export async function restartKubelet(host: Host, timeout: Timeout): Promise<void> {
  await run(host, exclusively(["systemctl", "restart", "kubelet"]));
  await awaitHealthy(host, ["kubelet"], timeout);
}
