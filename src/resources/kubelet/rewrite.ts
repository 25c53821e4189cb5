import { basename } from "node:path";
import { nodePrograms } from "../../artifacts/source.ts";
import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { replaceKubeletFlags } from "../../kubeadm/kubelet-flags.ts";
import { resolvedConfPath } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { awaitHealthy } from "../../node/components.ts";
import { kubeletPatchFile } from "../../node/kubeadm-files.ts";
import { runKubeadm, type KubeadmOptions } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import type { KubeletSettings } from "../../node/records.ts";
import { previousKubeletFlags } from "../../node/undo.ts";
import type { Timeout } from "../../wait.ts";
import { installPrograms } from "../software/programs.ts";

export interface KubeletChange {
  readonly current: KubeletSettings;
  readonly wanted: KubeletSettings;
  /** The wanted version has been staged, and takes the place of what is installed. */
  readonly installs: boolean;
  readonly nodeIp: string;
  readonly localHost: boolean;
}

// An adopted cluster may name a file of its own for all its nodes, which then stays.
const lacksResolvedScript = `
[[ -e ${resolvedConfPath} ]] || grep -qP '^resolvConf: (?!/etc/resolv.conf$|${resolvedConfPath}$)' ${kubeadmPaths.kubeletConfig} || echo yes`;

/** Within a change that can be undone. */
export async function rewriteKubelet(
  host: Host,
  { current, wanted, installs, nodeIp, localHost }: KubeletChange,
  options: KubeadmOptions,
): Promise<void> {
  if (installs) await installPrograms(host, wanted.version, nodePrograms);
  // Where a pool has stopped overriding the node's address, the usual one comes back.
  const flags = { ...("node-ip" in current.extraArgs && { "node-ip": nodeIp }), ...wanted.extraArgs };
  // From the baseline where there is one, so that no edit made by hand becomes part of the next.
  const saved = `${nodePaths.baseline}/${basename(kubeadmPaths.kubeletFlags)}`;
  const previous = await run(host, script('\ncat "$1" 2>/dev/null || cat "$2"', saved, previousKubeletFlags));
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
