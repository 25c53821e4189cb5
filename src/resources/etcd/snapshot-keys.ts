// All that a backup holds but etcd's data: read from a control plane, and kept there beside each snapshot.
import { EtcdClient, type EtcdMember } from "../../clients/etcd/client.ts";
import { readFiles, readTextFile, writeFiles, type HostFile } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { dialFrom } from "../../clients/host/tunnel.ts";
import { KeeladmError } from "../../errors.ts";
import { keyNamesOf, keyServicesIn } from "../../kubeadm/encryption.ts";
import type { Member } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { identify } from "../../node/facts.ts";
import { readExisting, readNamedFiles } from "../../node/named-files.ts";
import { nodePaths } from "../../node/paths.ts";
import type { NodeRecord } from "../../node/records.ts";
import { readManifests } from "../../node/static-pods.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";
import { backupLayout, backupVersion, keyMembers, type BackupManifest } from "./snapshot-manifest.ts";

export interface SnapshotKeys {
  readonly manifest: BackupManifest;
  /** Of each of its `keyMembers`. */
  readonly contents: readonly Buffer[];
}

/** What a control plane cannot tell of itself. */
export interface SnapshotOrigin {
  readonly members: readonly Member[];
  /** For one that has lost its own. */
  readonly record?: NodeRecord | undefined;
  /** Another control plane shows that not every Secret is encrypted yet. */
  readonly hasPlainSecrets?: boolean | undefined;
}

/** As the host's own member sees them. */
export async function etcdMembersAt(host: Host): Promise<EtcdMember[]> {
  const names = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"];
  const paths = names.map((name) => `${kubeadmPaths.pki}/etcd/${name}`);
  const [ca = "", cert = "", key = ""] = (await readFiles(host, paths)).map(({ content }) => content);
  return new EtcdClient((address, port) => dialFrom(host, address, port), { ca, cert, key }, 10).members();
}

/** A member with no space left still has all the data. One that lags or is corrupt does not. */
export const hasAllData = (member: EtcdMember | undefined): boolean =>
  member?.healthy === true && !member.learner && (member.fault ?? "NOSPACE") === "NOSPACE";

async function readAll(host: Host, paths: readonly string[]): Promise<Buffer[]> {
  const found = await readExisting(host, paths);
  const missing = paths.filter((path) => !found.some((file) => file.path === path));
  if (missing.length > 0) throw new KeeladmError(`${host.label} lacks ${missing.join(", ")}`);
  return found.map(({ content }) => content);
}

/** Those with which the control plane runs now. */
export async function readPresentKeys(host: Host, origin: SnapshotOrigin, createdAt: string): Promise<SnapshotKeys> {
  const { identity, record = origin.record } = await identify(host);
  if (!identity || !record?.controlPlane)
    throw new KeeladmError(`${host.label} is not a control plane that has joined`);
  const paths = keyNamesOf(record.controlPlane).map((name) => `${kubeadmPaths.pki}/${name}`);
  const [keys, named] = [await readAll(host, paths), await readNamedFiles(host, await readManifests(host))];
  const isEncrypting = origin.hasPlainSecrets || (await readExisting(host, [nodePaths.encryptionStep])).length > 0;
  const manifest = {
    clusterUid: identity.clusterUid,
    clusterName: identity.clusterName,
    createdAt,
    configuration: record.controlPlane,
    members: origin.members.map(({ name, address }) => ({ name, address })),
    etcdGeneration: record.etcdGeneration,
    files: named.map(({ content: _content, ...file }) => file),
    dependsOn: named.flatMap(({ encryptsSecrets, content }) => (encryptsSecrets ? keyServicesIn(String(content)) : [])),
    ...(isEncrypting && { hasPlainSecrets: true }),
  };
  return { manifest, contents: [...keys, ...named.map(({ content }) => content)] };
}

/** By their names in a backup. */
export const keyFilesOf = ({ manifest, contents }: SnapshotKeys): HostFile<Buffer>[] => [
  { path: backupLayout.manifest, content: Buffer.from(encodeRecord(manifest, backupVersion)) },
  ...keyMembers(manifest).map((path, index) => ({ path, content: contents[index] ?? Buffer.alloc(0) })),
];

export const keysFolderOf = (snapshot: string): string => snapshot.replace(/\.db$/, ".keys");

export function keepKeys(host: Host, snapshot: string, keys: SnapshotKeys): Promise<void> {
  const files = keyFilesOf(keys).map(({ path, content }) => ({ path: `${keysFolderOf(snapshot)}/${path}`, content }));
  return writeFiles(host, files);
}

export async function readKeptKeys(host: Host, snapshot: string): Promise<SnapshotKeys> {
  const at = (name: string): string => `${keysFolderOf(snapshot)}/${name}`;
  const path = at(backupLayout.manifest);
  const text = await readTextFile(host, path);
  const manifest = decodeRecord<BackupManifest>(text, `${path} on ${host.label}`, backupVersion);
  return { manifest, contents: await readAll(host, keyMembers(manifest).map(at)) };
}
