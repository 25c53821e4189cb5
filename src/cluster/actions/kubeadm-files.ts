import { readFiles, type HostFile } from "../../clients/host/files.ts";
import { attempt } from "../../clients/host/run.ts";
import type { Session } from "../../engine/session.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { encryptsSecrets } from "../../kubeadm/encryption.ts";
import { etcdFlagsPatch, initConfiguration, type NodeRegistration } from "../../kubeadm/node-configuration.ts";
import { encryptionConfigPath, kubeadmPaths, sharedKeyNames } from "../../kubeadm/paths.ts";
import { pendingRecordPath } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile } from "../../node/records.ts";
import { wantedKubelet, type ListedNode, type Situation } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import { keyHolder } from "./context.ts";

export function registrationOf(
  { cluster }: Situation,
  { name, role, address = "", secondAddress, pool, facts }: ListedNode,
): NodeRegistration {
  return {
    name,
    role,
    address,
    secondAddress,
    taints: pool.taints,
    kubelet: pool.kubelet,
    localHost: facts?.localHost ?? false,
    lacksResolved: facts?.runsResolved === false && (facts.localHost || !cluster.adopted),
    patchesFolder: nodePaths.patches,
    timeoutSeconds: cluster.timeouts.component,
  };
}

/** What kubeadm's phases read on a control plane. `etcdFlags` go at the end of etcd's command line. */
export function controlPlaneFiles(
  situation: Situation,
  node: ListedNode,
  etcdFlags: readonly string[],
  configuration: ClusterConfiguration = situation.configuration,
): HostFile[] {
  return [
    { path: `${nodePaths.patches}/etcd+json.json`, content: etcdFlagsPatch(etcdFlags) },
    kubeadmFile(situation, node, configuration),
  ];
}

export function kubeadmFile(
  situation: Situation,
  node: ListedNode,
  configuration: ClusterConfiguration = situation.configuration,
): HostFile {
  // kubeadm makes a token even if asked for none. This one is gone before anyone could read it.
  return {
    path: nodePaths.kubeadmConfig,
    content: initConfiguration(situation.cluster, configuration, registrationOf(situation, node), "1s"),
  };
}

/** What the node will be recorded with if kubeadm succeeds. */
export function pendingRecordFile(situation: Situation, node: ListedNode): HostFile {
  const controlPlane = isControlPlane(node) ? situation.configuration : undefined;
  const record = {
    address: node.address ?? "",
    kubelet: wantedKubelet(situation, node),
    controlPlane,
    etcdGeneration: situation.generation,
  };
  return { ...recordFile("record", record), path: pendingRecordPath };
}

export const withKeyModes = (files: readonly HostFile[]): HostFile[] =>
  files.map((file) => ({ ...file, mode: /\.(crt|pub)$/.test(file.path) ? 0o644 : 0o600 }));

/**
 * The keys go from one control plane to another through this process's memory, and are never stored in the cluster. That
 * for Secrets goes along wherever there is one, since a creation may be resumed with a file that newly asks for it.
 */
export async function readSharedKeys(session: Session, situation: Situation): Promise<HostFile[]> {
  const host = await session.host(keyHolder(situation));
  const hasKey =
    encryptsSecrets(situation.configuration) ||
    (await attempt(host, ["test", "-e", encryptionConfigPath])).status === 0;
  const paths = [
    ...sharedKeyNames.map((name) => `${kubeadmPaths.pki}/${name}`),
    ...(hasKey ? [encryptionConfigPath] : []),
  ];
  return withKeyModes(await readFiles(host, paths));
}
