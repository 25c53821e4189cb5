import { hasJoined, isReached, type ClusterState } from "../../state/cluster-state.ts";
import type { Problem } from "../../state/problem.ts";
import { upkeepReportOf } from "./hosted-report.ts";
import { isOverdue } from "./schedule.ts";
import { sendsBackups } from "./settings.ts";

export interface BackupStatus {
  /** The newest in S3 that a control plane knows of. */
  readonly last: { readonly name: string; readonly createdAt: string; readonly bytes: number } | null;
  /** The next is late by half of `backups.every`, and at least a minute. */
  readonly overdue: boolean;
  /** Why a control plane's last try failed. */
  readonly failure: string | null;
}

/** `backups` is `null` if the file asks for none in S3. */
export function backupHealth(state: ClusterState): { backups: BackupStatus | null; problems: Problem[] } {
  if (!sendsBackups(state.cluster)) return { backups: null, problems: [] };
  const { hosting } = state;
  const members = hosting?.store
    ? [{ name: "the hosted control plane", facts: { ...upkeepReportOf(hosting), time: hosting.time } }]
    : state.controlPlanes.filter(isReached).filter(hasJoined);
  const senders = members.flatMap(({ name, facts: { sender, time } }) =>
    sender ? [{ name, ...sender.report, waitedMs: time - sender.since, time }] : [],
  );
  const [latest] = senders
    .flatMap(({ newest, time, clockOffset = 0 }) =>
      newest ? [{ ...newest, ageMs: time + clockOffset - newest.time }] : [],
    )
    .sort((a, b) => b.time - a.time);
  const ageMs = latest?.ageMs ?? Math.max(0, ...senders.map(({ waitedMs }) => waitedMs));
  const overdue = isOverdue(ageMs, state.cluster.backups.every);
  const failed = senders.find(({ failure }) => failure);
  const failure = failed ? `on ${failed.name}, ${failed.failure}` : null;
  const last = latest
    ? { name: latest.name, createdAt: new Date(latest.time).toISOString(), bytes: latest.bytes }
    : null;

  const problems: Problem[] = [];
  if (members.length > 0 && senders.length === 0)
    problems.push({ message: "no control plane sends backups to S3 yet", hint: "Run `keeladm apply`." });
  if (overdue) {
    const since = last ? `the last is of ${last.createdAt}` : "there is none yet";
    problems.push({ message: `a backup in S3 is overdue, and ${since}${failure ? `: ${failure}` : ""}` });
  }
  return { backups: { last, overdue, failure }, problems };
}
