import type { HostFile } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { renderKubeconfig } from "../clients/kube/kubeconfig.ts";
import { joinConfiguration, type NodeRegistration } from "../kubeadm/node-configuration.ts";
import { kubeletPatchFile } from "./kubeadm-files.ts";
import { runKubeadmToJoin, stopKubeadm, type KubeadmOptions } from "./kubeadm-run.ts";
import { nodePaths } from "./paths.ts";
import { watchingForCrashes } from "./watch-for-crashes.ts";

const discoveryPath = `${nodePaths.runtime}/discovery.conf`;
const configPath = `${nodePaths.runtime}/join.conf`;

export const joinArguments: readonly string[] = ["join", `--config=${configPath}`];

export interface Invitation {
  readonly endpoint: string;
  readonly ca: string;
  readonly token: string;
}

export function joinFiles(version: string, node: NodeRegistration, { endpoint, ca, token }: Invitation): HostFile[] {
  const discovery = { name: "kubernetes", userName: "joining", server: `https://${endpoint}`, ca, user: { token } };
  return [
    kubeletPatchFile(node),
    { path: discoveryPath, content: renderKubeconfig(discovery) },
    { path: configPath, content: joinConfiguration(version, node, { file: discoveryPath }) },
  ];
}

/** Gives up on a run of kubeadm as soon as what that waits for is seen to be crashing. */
export async function unlessCrashing(host: Host, signal: AbortSignal, runKubeadm: () => Promise<void>): Promise<void> {
  try {
    await watchingForCrashes(host, signal, runKubeadm);
  } catch (error) {
    await stopKubeadm(host).catch(() => {});
    throw error;
  }
}

/** Runs `kubeadm init` or `join`. */
export function runToJoin(
  host: Host,
  args: readonly string[],
  options: KubeadmOptions,
  signal: AbortSignal,
): Promise<void> {
  return unlessCrashing(host, signal, () => runKubeadmToJoin(host, args, options));
}
