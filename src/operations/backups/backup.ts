import { rename, rm, stat } from "node:fs/promises";
import { download } from "../../clients/host/files.ts";
import { script } from "../../clients/host/host.ts";
import { shell } from "../../clients/host/shell.ts";
import type { RunOptions } from "../../engine/events.ts";
import { observe } from "../../engine/observe.ts";
import { runTasks } from "../../engine/run-stage.ts";
import { KeeladmError } from "../../errors.ts";
import { keyServicesIn } from "../../kubeadm/encryption.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { readManifests } from "../../node/static-pods.ts";
import { needsRepair } from "../../resources/control-plane/update.ts";
import { identityProblems } from "../../resources/machine/identity.ts";
import { lostFiles } from "../../resources/pki/lost-files.ts";
import { readNamedFiles } from "../../node/named-files.ts";
import {
  backupLayout,
  backupMembers,
  backupVersion,
  withBackup,
  type BackupManifest,
} from "../../resources/recovery/backup-file.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { memberOf } from "../../state/observed.ts";
import { stopFor } from "../../state/problem.ts";
import { encodeRecord } from "../../stored.ts";
import packText from "./pack-backup.sh";
import { inSession } from "../session.ts";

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

const packScript = shell(packText, {
  state_dir: nodePaths.state,
  pki_dir: kubeadmPaths.pki,
  snapshot_program: nodePaths.snapshotScript,
  ...backupLayout,
});

/** Writes etcd's data and the cluster's keys to one file, mode 0600. It takes its name only once it has been read back and checked. */
export function backup(cluster: Cluster, path: string, options: RunOptions = {}): Promise<BackupResult> {
  return inSession(cluster, options, async (session) => {
    const state = await observe(session);
    stopFor(identityProblems(state));
    const { etcd = [], uid = "" } = state;
    const candidates = state.controlPlanes.filter(
      (each) => each.membership === "member" && memberOf(each, etcd)?.healthy,
    );
    // A member with no space left still has all the data. One that lags or is corrupt does not.
    const sound = candidates.filter((each) => (memberOf(each, etcd)?.fault ?? "NOSPACE") === "NOSPACE");
    const node = sound.find((each) => !needsRepair(each) && lostFiles(each, state).length === 0) ?? sound[0];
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
      etcdGeneration: state.generation,
      files: named.map(({ content: _content, ...file }) => file),
      dependsOn,
      ...(state.controlPlanes.some(({ facts }) => facts?.encryptionStep) && { hasPlainSecrets: true }),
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
    await runTasks(session, [
      { resource: "etcd", kind: "take-snapshot", node: node.name, reason: "a backup was asked for", run },
    ]).finally(() => rm(draft, { force: true }));
    for (const service of dependsOn)
      session.emit({ type: "warning", text: `the backup's Secrets can be read only with ${service}, and its key` });
    return { path, bytes: (await stat(path)).size, node: node.name, files, dependsOn };
  });
}
