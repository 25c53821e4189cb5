import { createReadStream } from "node:fs";
import { lstat, readFile } from "node:fs/promises";
import { join } from "node:path";
import { sha256Of } from "../../clients/host/files.ts";
import { inTemporaryFolder } from "../../clients/host/this-machine.ts";
import { messageOf, RefusedError, UsageError } from "../../errors.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { keyNamesOf } from "../../kubeadm/encryption.ts";
import type { Member } from "../../kubeadm/node-configuration.ts";
import { decodeRecord } from "../../stored.ts";
import { extractFiles } from "../../tar.ts";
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
export const backupMembers = ({ configuration, files = [] }: BackupManifest): string[] => [
  backupLayout.manifest,
  ...keyNamesOf(configuration).map((name) => `${backupLayout.keys}/${name}`),
  ...files.map((_, index) => `${backupLayout.files}/${index}`),
  backupLayout.snapshot,
];

export interface OpenBackup {
  readonly manifest: BackupManifest;
  /** Where it is unpacked. */
  readonly folder: string;
}

/** Unpacks a backup into a private folder, checks every part, and removes the folder when `use` is done. */
export async function withBackup<T>(
  { signal }: { readonly signal?: AbortSignal | undefined },
  path: string,
  use: (backup: OpenBackup) => Promise<T>,
): Promise<T> {
  await lstat(path).catch((cause: unknown) => {
    throw new UsageError(`cannot read the backup: ${messageOf(cause)}`, { cause });
  });
  return inTemporaryFolder(async (folder) => {
    const manifest = await unpack(path, folder, signal).catch((cause: unknown) => {
      signal?.throwIfAborted();
      if (cause instanceof RefusedError) throw cause;
      throw new RefusedError(`${path} is damaged, or is not a keeladm backup: ${messageOf(cause)}`, { cause });
    });
    return use({ manifest, folder });
  });
}

async function unpack(path: string, folder: string, signal: AbortSignal | undefined): Promise<BackupManifest> {
  // First and alone, so that a newer format is reported as that, whatever else has changed in it.
  await extractFiles(path, folder, [backupLayout.manifest], signal);
  const read = (name: string): Promise<string> => readFile(join(folder, name), "utf8");
  const manifest = decodeRecord<BackupManifest>(await read(backupLayout.manifest), "its manifest", backupVersion);
  await extractFiles(path, folder, [backupLayout.checksums, ...backupMembers(manifest)], signal);
  const checksums = (await read(backupLayout.checksums)).split("\n");
  for (const name of backupMembers(manifest)) {
    const hash = await sha256Of(createReadStream(join(folder, name)));
    if (!checksums.includes(`${hash}  ${name}`)) throw new Error(`the checksum of ${name} is wrong`);
  }
  return manifest;
}
