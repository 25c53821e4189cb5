// When a backup is due, from whom, and which may go. Pure. Periods are in seconds, and times in milliseconds since 1970.

interface Dated {
  readonly time: number;
}

/** The timer looks at least every five minutes, so that a failure is tried again long before the next period. */
export const tickOf = (every: number): number => Math.ceil(every / Math.ceil(every / 300));

/** What is dated later than now comes from a clock that was wrong. Until its time, it is neither counted nor deleted. */
const untilNow = <T extends Dated>(all: readonly T[], now: number): T[] =>
  all.filter(({ time }) => time <= now + 10_000).sort((a, b) => a.time - b.time);

export const newestOf = <T extends Dated>(all: readonly T[], now: number): T | undefined => untilNow(all, now).at(-1);

/** Half a tick early, or one that comes a moment too soon would put each backup off until the next. */
const periodMs = (every: number): number => (every - tickOf(every) / 2) * 1000;

export const isSnapshotDue = (snapshots: readonly Dated[], every: number, now: number): boolean =>
  every === 0 || now - (newestOf(snapshots, now)?.time ?? 0) >= periodMs(every);

export interface Outlook {
  readonly every: number;
  readonly now: number;
  /** The cluster's own, in the store. */
  readonly backups: readonly Dated[];
  /** When something last arrived for each of its unfinished uploads. */
  readonly uploads: readonly Dated[];
  /** Since when this control plane has known of the store. */
  readonly since: number;
  /** 0 for etcd's leader. */
  readonly rank: number;
}

/**
 * The store is all that the control planes need to agree, so a cluster whose API is down or full is still backed up. etcd's
 * leader sends, and the others step in one by one if it is late. A race costs one backup too many.
 */
export function isBackupDue({ every, now, backups, uploads, since, rank }: Outlook): boolean {
  const patienceMs = 2 * Math.max(tickOf(every), 15) * 1000;
  if (untilNow(uploads, now).some(({ time }) => now - time < patienceMs)) return false;
  const newest = newestOf(backups, now);
  const dueAt = newest ? newest.time + periodMs(every) : Math.min(since, now);
  return now >= dueAt + rank * patienceMs;
}

export const isAbandoned = ({ time }: Dated, now: number): boolean => now - time > 3_600_000;

/** Those that may go now that `sent` is known to be whole. It always stays. */
export const surplusOf = <T extends Dated>(backups: readonly T[], sent: Dated, keep: number): T[] =>
  backups
    .filter(({ time }) => time < sent.time)
    .sort((a, b) => b.time - a.time)
    .slice(Math.max(keep, 1) - 1);

export const isOverdue = (ageMs: number, every: number): boolean => ageMs > (every + Math.max(every / 2, 60)) * 1000;
