import { rename, rm, stat } from "node:fs/promises";
import { KeeladmError } from "../errors.ts";
import { download } from "../host/files.ts";
import { script } from "../host/host.ts";
import { thisMachine } from "../host/this-machine.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { nodePaths } from "../node/paths.ts";
import type { Cluster } from "../spec/cluster.ts";
import { encodeRecord } from "../stored.ts";
import { backupLayout, backupMembers, withBackup, type BackupManifest } from "./backup-file.ts";
import type { RunOptions } from "./events.ts";
import { look } from "./look.ts";
import { memberOf } from "./observed.ts";
import { stopFor } from "./problem.ts";
import { runSteps } from "./run-stage.ts";
import { identityProblems } from "./safety/identity.ts";
import { inSession } from "./session.ts";

export interface BackupResult {
  readonly path: string;
  readonly bytes: number;
  /** The control plane that it was taken on. */
  readonly node: string;
}

const packScript = `
umask 077
folder=$(mktemp -d ${nodePaths.state}/backup.XXXXXX)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
cat >${backupLayout.manifest}
ln -s ${kubeadmPaths.pki} ${backupLayout.keys}
mv "$(${nodePaths.snapshotScript} backup 2)" ${backupLayout.snapshot}
sha256sum "$@" >${backupLayout.checksums}
tar -c --dereference ${backupLayout.checksums} "$@"`;

/** Writes etcd's data and the cluster's keys to one file, mode 0600. It takes its name only once it has been read back and checked. */
export function backup(cluster: Cluster, path: string, options: RunOptions = {}): Promise<BackupResult> {
  return inSession(cluster, options, async (session) => {
    const situation = await look(session);
    stopFor(identityProblems(situation));
    const { etcd = [], uid = "" } = situation;
    const node = situation.controlPlanes.find((each) => each.state === "member" && memberOf(each, etcd)?.healthy);
    if (!node?.record?.controlPlane)
      throw new KeeladmError(`no control plane of ${cluster.name} has a healthy etcd to back up`, {
        hint: "See `keeladm status`.",
      });

    const members = etcd.map(({ name, address }) => ({ name, address }));
    const manifest: BackupManifest = {
      clusterUid: uid,
      clusterName: cluster.name,
      createdAt: new Date().toISOString(),
      configuration: node.record.controlPlane,
      members,
    };
    const draft = `${path}.${process.pid}.part`;
    const run = async (): Promise<void> => {
      await download(
        await session.host(node),
        script(packScript, ...backupMembers(manifest)),
        encodeRecord(manifest),
        draft,
      );
      await withBackup(thisMachine({ signal: session.signal }), draft, () => rename(draft, path));
    };
    await runSteps(session, [
      { action: { kind: "take-snapshot", node: node.name, reason: "a backup was asked for" }, run },
    ]).finally(() => rm(draft, { force: true }));
    return { path, bytes: (await stat(path)).size, node: node.name };
  });
}
