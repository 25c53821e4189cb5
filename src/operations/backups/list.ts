import type { RunOptions } from "../../engine/events.ts";
import { observeHosts } from "../../engine/observe.ts";
import { KeeladmError } from "../../errors.ts";
import { hostedSnapshots } from "../../resources/backups/hosted-report.ts";
import { isOf, seriesOf, type StoredBackup } from "../../resources/backups/names.ts";
import { hostBackups } from "../../resources/recovery/host-backups.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { hasJoined, type ClusterState } from "../../state/cluster-state.ts";
import { isControlPlane, silence } from "../../state/observed.ts";
import { describeProblem, problemOf, type Problem } from "../../state/problem.ts";
import { inSession } from "../session.ts";
import { storedBackups } from "./store.ts";

export interface ListedBackup {
  /** What `restore` takes. */
  readonly name: string;
  readonly createdAt: string;
  readonly bytes: number;
  /** The control plane that has it, or a hosted one's volume; or `null` for one in S3. */
  readonly node: string | null;
  /** A snapshot from the first release has none, and is restored with later ones. */
  readonly hasKeys: boolean;
  /**
   * For one in S3, while a control plane runs: `other` if it is of a namesake, of a rehearsal, or from before the last restore or
   * recovery.
   */
  readonly history: "current" | "other" | null;
}

export interface BackupList {
  /** The oldest first. */
  readonly backups: readonly ListedBackup[];
  /** Why the store could not be listed. A host that does not answer is only warned of: it may be why a backup is wanted. */
  readonly problems: readonly Problem[];
}

function historyOf(backup: StoredBackup, state: ClusterState | undefined): ListedBackup["history"] {
  if (state?.uid === undefined || !(state.hosting?.store ?? state.controlPlanes.some(hasJoined))) return null;
  return isOf(seriesOf(state.cluster.name, state.uid, state.generation), backup) ? "current" : "other";
}

/** Those in S3, and the snapshots on the control planes that answer. It needs no API, and no host. */
export async function listBackups(cluster: Cluster, options: RunOptions = {}): Promise<BackupList> {
  const problems: Problem[] = [];
  const warn = (problem: Problem): void =>
    options.onProgress?.({ type: "warning", text: `snapshots are left out: ${describeProblem(problem)}` });
  const unless =
    (note: (problem: Problem) => void) =>
    (error: unknown): undefined => {
      if (!(error instanceof KeeladmError)) throw error;
      note(problemOf(undefined, error));
      return undefined;
    };
  const [state, stored = []] = await Promise.all([
    inSession(cluster, options, observeHosts).catch(unless(warn)),
    cluster.backups.s3 && storedBackups(cluster, options.signal).catch(unless((problem) => problems.push(problem))),
  ]);
  for (const node of state?.nodes ?? []) if (isControlPlane(node) && node.membership === "unknown") warn(silence(node));

  const timeOf = (time: number): string => new Date(time).toISOString();
  const inStore = stored.map((backup): ListedBackup => {
    const { name, time, bytes } = backup;
    return { name, createdAt: timeOf(time), bytes, node: null, hasKeys: true, history: historyOf(backup, state) };
  });
  const onHosts = (state ? hostBackups(state) : []).map(({ name, time, node, snapshot }): ListedBackup => {
    const { bytes, hasKeys } = snapshot;
    return { name, createdAt: timeOf(time), bytes, node: node.name, hasKeys, history: null };
  });
  const onVolume = (state?.hosting ? hostedSnapshots(state.hosting) : []).map(
    ({ name, time, bytes }): ListedBackup => ({
      name,
      createdAt: timeOf(time),
      bytes,
      node: name.replace(/:.*/, ""),
      hasKeys: true,
      history: null,
    }),
  );
  return {
    backups: [...inStore, ...onHosts, ...onVolume].sort((a, b) => a.createdAt.localeCompare(b.createdAt)),
    problems,
  };
}
