import { rename, rm, stat } from "node:fs/promises";
import { download } from "../clients/host/files.ts";
import { script } from "../clients/host/host.ts";
import { look } from "../cluster/look.ts";
import { needsMending } from "../cluster/planner/control-plane.ts";
import { lostFiles } from "../cluster/planner/lost-files.ts";
import { identityProblems } from "../cluster/safety/identity.ts";
import type { RunOptions } from "../engine/events.ts";
import { runSteps } from "../engine/run-stage.ts";
import { inSession } from "../engine/session.ts";
import { KeeladmError } from "../errors.ts";
import { keyServicesIn } from "../kubeadm/encryption.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { nodePaths } from "../node/paths.ts";
import { readManifests } from "../node/static-pods.ts";
import { readNamedFiles } from "../resources/pki/named-files.ts";
import {
  backupLayout,
  backupMembers,
  backupVersion,
  withBackup,
  type BackupManifest,
} from "../resources/recovery/backup-file.ts";
import type { Cluster } from "../spec/cluster.ts";
import { memberOf } from "../state/observed.ts";
import { stopFor } from "../state/problem.ts";
import { encodeRecord } from "../stored.ts";

export interface BackupResult {
  readonly path: string;
  readonly bytes: number;
  /** The control plane that it was taken on. */
  readonly node: string;
  /** The paths of your own files that it holds, since the control plane's flags name them. */
  readonly files: readonly string[];
  /** What its Secrets cannot be read without, and no backup can hold. */
  readonly dependsOn: readonly string[];
}

// Its arguments are the number of named files, their paths, and then the members of the tar.
const packScript = `
umask 077
folder=$(mktemp -d ${nodePaths.state}/backup.XXXXXX)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
cat >${backupLayout.manifest}
ln -s ${kubeadmPaths.pki} ${backupLayout.keys}
mkdir ${backupLayout.files}
for ((index = 0, count = $1; index < count; index++)); do shift && ln -s "$1" ${backupLayout.files}/$index; done
shift
mv "$(${nodePaths.snapshotScript} backup 2)" ${backupLayout.snapshot}
sha256sum "$@" >${backupLayout.checksums}
tar -c --dereference --hard-dereference ${backupLayout.checksums} "$@"`;

/** Writes etcd's data and the cluster's keys to one file, mode 0600. It takes its name only once it has been read back and checked. */
export function backup(cluster: Cluster, path: string, options: RunOptions = {}): Promise<BackupResult> {
  return inSession(cluster, options, async (session) => {
    const situation = await look(session);
    stopFor(identityProblems(situation));
    const { etcd = [], uid = "" } = situation;
    const candidates = situation.controlPlanes.filter(
      (each) => each.state === "member" && memberOf(each, etcd)?.healthy,
    );
    // A member with no space left still has all the data. One that lags or is corrupt does not.
    const sound = candidates.filter((each) => (memberOf(each, etcd)?.fault ?? "NOSPACE") === "NOSPACE");
    const node = sound.find((each) => !needsMending(each) && lostFiles(each, situation).length === 0) ?? sound[0];
    if (!node?.record?.controlPlane)
      throw new KeeladmError(`no control plane of ${cluster.name} has a healthy etcd to back up`, {
        hint: "See `keeladm status`.",
      });

    const host = await session.host(node);
    const named = await readNamedFiles(host, await readManifests(host));
    const files = named.map(({ path: name }) => name);
    const dependsOn = named.flatMap(({ encryptsSecrets, content }) =>
      encryptsSecrets ? keyServicesIn(String(content)) : [],
    );
    const members = etcd.map(({ name, address }) => ({ name, address }));
    const manifest: BackupManifest = {
      clusterUid: uid,
      clusterName: cluster.name,
      createdAt: new Date().toISOString(),
      configuration: node.record.controlPlane,
      members,
      etcdGeneration: situation.generation,
      files: named.map(({ content: _content, ...file }) => file),
      dependsOn,
    };
    const draft = `${path}.${process.pid}.part`;
    const run = async (): Promise<void> => {
      await download(
        host,
        script(packScript, `${files.length}`, ...files, ...backupMembers(manifest)),
        encodeRecord(manifest, backupVersion),
        draft,
      );
      await withBackup(session, draft, () => rename(draft, path));
    };
    await runSteps(session, [
      { action: { kind: "take-snapshot", node: node.name, reason: "a backup was asked for" }, run },
    ]).finally(() => rm(draft, { force: true }));
    for (const service of dependsOn)
      session.emit({ type: "warning", text: `the backup's Secrets can be read only with ${service}, and its key` });
    return { path, bytes: (await stat(path)).size, node: node.name, files, dependsOn };
  });
}
