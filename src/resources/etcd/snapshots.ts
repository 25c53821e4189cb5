import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { foundingFlags, peerUrl, type Member } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import restoreText from "./restore-snapshot.sh";
import { restorerPath } from "./restorer.ts";

export const restoredSnapshotPath = `${nodePaths.state}/restore.db`;

// Clients remember revisions that the snapshot has not reached. The jump makes their watches fail, so they list anew.
export const revisionJump = 1_000_000_000;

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
