import type { HostFile } from "../clients/host/files.ts";
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import {
  addedFlagsPatch,
  initConfiguration,
  kubeletPatch,
  kubeletPatchName,
  type InitSettings,
  type NodeRegistration,
  type PatchedNode,
} from "../kubeadm/node-configuration.ts";
import { nodePaths } from "./paths.ts";
import { recordFile, type NodeRecord } from "./records.ts";

/** What kubeadm's files on one node are made from. */
export interface KubeadmSettings {
  readonly cluster: InitSettings;
  readonly configuration: ClusterConfiguration;
  readonly apiServerFiles: readonly HostFile[];
  readonly registration: NodeRegistration;
}

// kubeadm makes a token even if asked for none. This one is gone before anyone could read it.
export const kubeadmFile = ({ cluster, configuration, registration }: KubeadmSettings): HostFile => ({
  path: nodePaths.kubeadmConfig,
  content: initConfiguration(cluster, configuration, registration, "1s"),
});

/** What kubeadm's phases read on a control plane. `etcdFlags` go at the end of etcd's command line. */
export const controlPlaneFiles = (settings: KubeadmSettings, etcdFlags: readonly string[]): HostFile[] => [
  { path: `${nodePaths.patches}/etcd+json.json`, content: addedFlagsPatch(etcdFlags) },
  ...settings.apiServerFiles,
  kubeadmFile(settings),
];

export const kubeletPatchFile = (node: PatchedNode): HostFile => ({
  path: `${nodePaths.patches}/${kubeletPatchName}`,
  content: JSON.stringify(kubeletPatch(node)),
});

/** What the node will be recorded with if kubeadm succeeds. */
export const pendingRecordFile = (record: NodeRecord): HostFile => ({
  ...recordFile("record", record),
  path: nodePaths.pendingRecord,
});

export const withKeyModes = (files: readonly HostFile[]): HostFile[] =>
  files.map((file) => ({ ...file, mode: /\.(crt|pub)$/.test(file.path) ? 0o644 : 0o600 }));
