// The snapshots on the control planes, as backups.
import { script, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { RefusedError } from "../../errors.ts";
import { encryptionConfigName } from "../../kubeadm/paths.ts";
import { isReached, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { readKeptKeys, readPresentKeys, type SnapshotKeys } from "../etcd/snapshot-keys.ts";
import type { ListedSnapshot } from "../etcd/snapshot-list.ts";
import { keyMembers, timeOfName } from "../etcd/snapshot-manifest.ts";
import { originOf } from "../etcd/snapshot-origin.ts";
import { packBackup } from "../etcd/snapshot-packing.ts";
import type { BackupSource } from "./backup-file.ts";

export interface HostBackup {
  /** `NODE:KIND-TIME`. */
  readonly name: string;
  readonly node: ReachedNode;
  readonly snapshot: ListedSnapshot;
  readonly time: number;
}

export const isHostBackupName = (name: string): boolean => /^[a-z0-9.-]+:[\w-]+-\d{8}T\d{6}Z$/.test(name);

/** The oldest first. One that is on its way into a backup is about to go. */
export function hostBackups({ controlPlanes }: ClusterState): HostBackup[] {
  return controlPlanes
    .filter(isReached)
    .flatMap((node) =>
      node.facts.snapshots.map((snapshot) => ({
        name: `${node.name}:${snapshot.name.replace(/\.db$/, "")}`,
        node,
        snapshot,
        time: timeOfName(snapshot.name),
      })),
    )
    .filter(({ name, snapshot }) => isHostBackupName(name) && !snapshot.name.startsWith("backup-"))
    .sort((a, b) => a.time - b.time);
}

export async function backupOnHost(host: Host, backup: HostBackup, state: ClusterState): Promise<BackupSource> {
  const { path, bytes, hasKeys } = backup.snapshot;
  const keys = hasKeys ? await readKeptKeys(host, path) : await borrowedKeys(host, backup, state);
  return { name: backup.name, bytes, open: () => packBackup(host, { path, keys }) };
}

// An encrypted Secret starts with the name of its key.
const keyNamesScript = `
LC_ALL=C grep -zaoP 'k8s:enc:secretbox:v1:\\K[\\w-]+(?=:)' -- "$1" | tr '\\0' '\\n' | sort -u || true`;

/** For a snapshot with none of its own: those of the next on its host that has them, or else the present ones. */
async function borrowedKeys(host: Host, backup: HostBackup, state: ClusterState): Promise<SnapshotKeys> {
  const { name, node, time, snapshot } = backup;
  const next = hostBackups(state).find((each) => each.node === node && each.snapshot.hasKeys && each.time >= time);
  const { manifest, contents } = next
    ? await readKeptKeys(host, next.snapshot.path)
    : await readPresentKeys(host, originOf(state, node), "");

  const holdsKeys = (member: string): boolean => member.endsWith(encryptionConfigName) || member.startsWith("files/");
  const held = keyMembers(manifest).flatMap((member, index) => (holdsKeys(member) ? String(contents[index]) : []));
  const heldNames = new Set(held.join("\n").match(/[\w-]+/g));
  const lost = lines(await run(host, script(keyNamesScript, snapshot.path))).filter((key) => !heldNames.has(key));
  if (lost.length > 0)
    throw new RefusedError(
      `${name} has no keys of its own, and its Secrets need ${lost.join(", ")}, which ${node.name} no longer has`,
      {
        hint: "Restore a later snapshot, or a backup.",
      },
    );
  // It may be from before the Secrets were encrypted.
  return { manifest: { ...manifest, createdAt: new Date(time).toISOString(), hasPlainSecrets: true }, contents };
}
