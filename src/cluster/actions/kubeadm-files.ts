import { readFiles, type HostFile } from "../../host/files.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import {
  etcdFlagsPatch,
  initConfiguration,
  kubeletPatchName,
  type NodeRegistration,
} from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths, sharedKeyNames } from "../../kubeadm/paths.ts";
import { pendingRecordPath } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile } from "../../node/records.ts";
import { isControlPlane } from "../observed.ts";
import type { Session } from "../session.ts";
import { wantedKubelet, type ListedNode, type Situation } from "../situation.ts";
import { keyHolder } from "./context.ts";

export function registrationOf({ name, role, address = "", pool, facts }: ListedNode): NodeRegistration {
  return {
    name,
    role,
    address,
    taints: pool.taints,
    kubelet: pool.kubelet,
    localHost: facts?.localHost ?? false,
    patchesFolder: nodePaths.patches,
  };
}

export function kubeletPatchFile({ pool }: ListedNode): HostFile {
  return {
    path: `${nodePaths.patches}/${kubeletPatchName}`,
    content: JSON.stringify(pool.kubelet.configuration),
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
    {
      path: nodePaths.kubeadmConfig,
      // kubeadm makes a token even if asked for none. This one is gone before anyone could read it.
      content: initConfiguration(situation.cluster, configuration, registrationOf(node), "1s"),
    },
  ];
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

export const sharedKeyPaths: readonly string[] = sharedKeyNames.map((name) => `${kubeadmPaths.pki}/${name}`);

export const withKeyModes = (files: readonly HostFile[]): HostFile[] =>
  files.map((file) => ({ ...file, mode: file.path.endsWith(".key") ? 0o600 : 0o644 }));

/** The keys go from one control plane to another through this process's memory, and are never stored in the cluster. */
export async function readSharedKeys(session: Session, situation: Situation): Promise<HostFile[]> {
  return withKeyModes(await readFiles(await session.host(keyHolder(situation)), sharedKeyPaths));
}
