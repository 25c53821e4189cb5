import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { foundingFlags, peerUrl, type Member } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { printProcessId } from "../../node/components.ts";
import { nodePaths } from "../../node/paths.ts";
import restoreText from "./restore-snapshot.sh";
import { restorerPath } from "./restorer.ts";
import snapshotText from "./snapshot.sh";

/** Installed on control planes, for their timer and for `apply` alike. */
export const snapshotScript: string = shell(
  snapshotText,
  { snapshots_dir: nodePaths.snapshots, etcd_pki: `${kubeadmPaths.pki}/etcd` },
  `etcd_process_id() { ${printProcessId("etcd")}; }`,
);

export async function saveSnapshot(host: Host, kind: string, keep: number): Promise<string> {
  return (await run(host, [nodePaths.snapshotScript, kind, `${keep}`])).trim();
}

export const restoredSnapshotPath = `${nodePaths.state}/restore.db`;

// Clients remember revisions that the snapshot has not reached. The jump makes their watches fail, so they list anew.
const revisionJump = 1_000_000_000;

const restoreScript = shell(restoreText, {
  state_dir: nodePaths.state,
  restorer: restorerPath,
  snapshot: restoredSnapshotPath,
  revision_jump: revisionJump,
  etcd_data: kubeadmPaths.etcdData,
});

/**
 * Turns the snapshot at `restoredSnapshotPath` into the data of one of `founders`. A new token gives the cluster a new
 * id, so that an old member which comes back is turned away.
 */
export async function restoreSnapshot(
  host: Host,
  member: Member,
  founders: readonly Member[],
  token: string,
  ...flags: string[]
): Promise<void> {
  const identity = [
    `--name=${member.name}`,
    `--initial-advertise-peer-urls=${peerUrl(member.address)}`,
    ...foundingFlags(founders, token),
  ];
  await run(host, exclusively(script(restoreScript, ...identity, ...flags)));
}
