import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { keyNamesOf } from "../../kubeadm/encryption.ts";
import type { Gateway } from "../../kubeadm/hosted/gateway.ts";
import type { Member } from "../../kubeadm/node-configuration.ts";
import type { NamedFile } from "../../node/named-files.ts";

export interface BackupManifest {
  readonly clusterUid: string;
  readonly clusterName: string;
  readonly createdAt: string;
  readonly configuration: ClusterConfiguration;
  /** etcd's members when it was taken. */
  readonly members: readonly Member[];
  // Version 1 lacks these four.
  readonly etcdGeneration?: number;
  /** The user's files that the control plane's flags name. Each is in the backup under its place in this list. */
  readonly files?: readonly Omit<NamedFile, "content">[];
  /** What its Secrets cannot be read without, and no backup can hold. */
  readonly dependsOn?: readonly string[];
  /** It was taken while the encryption of Secrets was being turned on. */
  readonly hasPlainSecrets?: boolean;
  /** Set if the control plane was hosted. It then lists no members, since they had no addresses outside the hosting cluster. */
  readonly gateway?: Gateway | undefined;
}

export const backupVersion = 2;

/** A backup is a plain tar of these, so that it can also be used by hand. */
export const backupLayout = {
  manifest: "manifest.json",
  checksums: "SHA256SUMS",
  snapshot: "snapshot.db",
  keys: "pki",
  files: "files",
} as const;

/** The names in a backup of the cluster's keys, and then of the user's files. */
export const keyMembers = ({ configuration, files = [] }: BackupManifest): string[] => [
  ...keyNamesOf(configuration).map((name) => `${backupLayout.keys}/${name}`),
  ...files.map((_, index) => `${backupLayout.files}/${index}`),
];

export const backupMembers = (manifest: BackupManifest): string[] => [
  backupLayout.manifest,
  ...keyMembers(manifest),
  backupLayout.snapshot,
];

/** As it stands in the names of snapshots and backups, where it sorts as the time does. */
export const timeInName = (time: number): string => new Date(time).toISOString().replace(/[-:]|\.\d+/g, "");

/** The time that a name holds, in milliseconds since 1970, or NaN. */
export const timeOfName = (name: string): number =>
  Date.parse(name.replace(/.*(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z.*/, "$1-$2-$3T$4:$5:$6Z"));
