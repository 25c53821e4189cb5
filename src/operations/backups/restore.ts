import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { observeHosts } from "../../engine/observe.ts";
import { reconcileInTurn } from "../../engine/reconcile.ts";
import { UsageError } from "../../errors.ts";
import { hostedSnapshots } from "../../resources/backups/hosted-report.ts";
import { parseBackupName } from "../../resources/backups/names.ts";
import { clusterWorkflow } from "../../resources/cluster.ts";
import { backupLayout } from "../../resources/etcd/snapshot-manifest.ts";
import { hostedStateOf } from "../../resources/hosted/hosted-state.ts";
import { snapshotOnVolume } from "../../resources/hosted/volume-pod.ts";
import { withBackup, type OpenBackup } from "../../resources/recovery/backup-file.ts";
import { backupOnHost, hostBackups, isHostBackupName } from "../../resources/recovery/host-backups.ts";
import { wrongBackupProblems } from "../../resources/recovery/restore.ts";
import { hostedRestoreWorkflow, restoreWorkflow } from "../../resources/workflows.ts";
import { readIdentities } from "../../spec/age-keys.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { hostedOf } from "../../spec/resolve.ts";
import { silenceAmong } from "../../state/cluster-state.ts";
import { newHistory } from "../../state/generations.ts";
import { findNode } from "../../state/named-node.ts";
import { stopFor } from "../../state/problem.ts";
import { desiredHosting, desiredNodes } from "../desired-state.ts";
import { finish, type ApplyResult, type ChangeOptions } from "../results.ts";
import { inChangingSession, inSession, observeOwnHosts } from "../session.ts";
import { storedBackups } from "./store.ts";

export interface RestoreOptions extends ChangeOptions {
  /** The path of a file with age's secret keys, for a backup that is encrypted. */
  readonly identityFile?: string | undefined;
  /** Takes a running cluster back, after saving its present state on its control planes. */
  readonly inPlace?: boolean | undefined;
}

/**
 * Rebuilds the control planes from a backup: a file, or a name from `listBackups`. It is fetched whole and checked before any
 * host changes. From there it is an ordinary `apply`.
 */
export async function restore(cluster: Cluster, from: string, options: RestoreOptions = {}): Promise<ApplyResult> {
  const { identityFile, signal } = options;
  const opening = { signal, identities: identityFile === undefined ? [] : await readIdentities(identityFile) };
  const use = (backup: OpenBackup): Promise<ApplyResult> => restoreFrom(cluster, backup, options);
  const notListed = (where: string): Error =>
    new UsageError(`${where} has no backup ${from}, and no file has that name`, { hint: "See `keeladm backup list`." });

  // A store's own tools show the name with its ending.
  const stored = parseBackupName(from.replace(/\.tar\.age$/, ""));
  if (existsSync(from) || !(stored ?? isHostBackupName(from))) return withBackup(opening, from, use);
  if (stored) {
    const source = (await storedBackups(cluster, signal)).find(({ name }) => name === stored.name);
    if (!source) throw notListed("S3");
    return withBackup(opening, source, use);
  }
  return inSession(cluster, options, async (session) => {
    const state = await observeOwnHosts(session);
    const hosted = hostedStateOf(state);
    if (hosted) {
      const snapshot = hostedSnapshots(hosted.hosting).find(({ name }) => name === from);
      if (!snapshot) throw notListed(cluster.name);
      const context = session.driver(observeHosts).context(state, undefined);
      return withBackup(opening, snapshotOnVolume(hosted, await desiredHosting(cluster), snapshot, context), use);
    }
    const found = hostBackups(state).find(({ name }) => name === from);
    if (!found) {
      stopFor(silenceAmong(state.controlPlanes));
      throw notListed(findNode(state, from.split(":")[0] ?? "").name);
    }
    if (!found.snapshot.hasKeys)
      session.emit({
        type: "warning",
        text: `${from} has no keys of its own, and gets the oldest that ${found.node.name} has`,
      });
    return withBackup(opening, await backupOnHost(await session.host(found.node), found, state), use);
  });
}

async function restoreFrom(cluster: Cluster, backup: OpenBackup, options: RestoreOptions): Promise<ApplyResult> {
  stopFor(wrongBackupProblems(cluster, backup.manifest));
  const ca = await readFile(join(backup.folder, backupLayout.keys, "ca.crt"), "utf8");
  return inChangingSession(cluster, options, async (driver, session) => {
    const desired = {
      ...(await desiredNodes(cluster, session)),
      forget: backup.manifest.members.map(({ name }) => name),
    };
    const first = hostedOf(cluster)
      ? hostedRestoreWorkflow(desired, backup, ca, newHistory(), options.inPlace)
      : restoreWorkflow(backup, ca, newHistory(), options.inPlace);
    const workflows = [first, clusterWorkflow(desired)] as const;
    return finish(await reconcileInTurn(driver, workflows, options), driver, options);
  });
}
