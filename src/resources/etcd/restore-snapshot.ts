import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { foundingFlags, peerUrl, type Member } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import type { NewHistory } from "../../state/generations.ts";
import restoreText from "./restore-snapshot.sh";
import { restorerPath } from "./restorer.ts";
import { revisionFlags } from "./revision.ts";

export const restoredSnapshotPath = `${nodePaths.state}/restore.db`;

const restoreScript = shell(restoreText, {
  state_dir: nodePaths.state,
  restorer: restorerPath,
  snapshot: restoredSnapshotPath,
  etcd_data: kubeadmPaths.etcdData,
});

/** Turns the snapshot at `restoredSnapshotPath` into the data of one of `founders`. */
export async function restoreSnapshot(
  host: Host,
  member: Member,
  founders: readonly Member[],
  { token, time }: NewHistory,
  ...flags: string[]
): Promise<void> {
  const identity = [
    `--name=${member.name}`,
    `--initial-advertise-peer-urls=${peerUrl(member.address)}`,
    ...foundingFlags(founders, token),
  ];
  const revision = await revisionFlags(host, restorerPath, restoredSnapshotPath, time);
  await run(host, exclusively(script(restoreScript, ...identity, ...revision, ...flags)));
}
