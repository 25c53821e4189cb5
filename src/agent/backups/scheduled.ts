import { existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import type { EtcdMember } from "../../clients/etcd/client.ts";
import { writeFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { Bucket } from "../../clients/s3/bucket.ts";
import { KeeladmError, messageOf, unlessMissing } from "../../errors.ts";
import { identify } from "../../node/facts.ts";
import { nodePaths } from "../../node/paths.ts";
import { redact } from "../../redact.ts";
import { seriesOf } from "../../resources/backups/names.ts";
import { backupPaths } from "../../resources/backups/paths.ts";
import type { SenderReport } from "../../resources/backups/report.ts";
import { isBackupDue, isSnapshotDue, newestOf } from "../../resources/backups/schedule.ts";
import type { SenderSettings } from "../../resources/backups/settings.ts";
import { etcdMembersAt, hasAllData } from "../../resources/etcd/snapshot-keys.ts";
import { timeOfName } from "../../resources/etcd/snapshot-manifest.ts";
import { packBackup } from "../../resources/etcd/snapshot-packing.ts";
import { takeSnapshot, withSnapshot, type Snapshot, type WholeSnapshot } from "../../resources/etcd/snapshot-taking.ts";
import { encodeRecord } from "../../stored.ts";
import type { Log } from "../log.ts";
import { readRecord } from "../own-files.ts";
import { ownBackups, prune, reportOn, sendBackup, tidyUploads } from "./send.ts";

/** One run of a control plane's timer. */
export interface Tick {
  readonly host: Host;
  readonly signal: AbortSignal;
  readonly log: Log;
  readonly keep: number;
  /** In seconds. With 0, a snapshot is always due. */
  readonly every: number;
}

/** Takes the host's own snapshot and sends the cluster's backup, each if it is due. */
export async function runTick(tick: Tick): Promise<void> {
  if (existsSync(nodePaths.fenced)) return;
  const settings = await readRecord<SenderSettings>(backupPaths.settings);
  const taking = snapshotIfDue(tick);
  // The store is looked at in any case, so that the report stays true.
  const taken = await taking.catch(() => undefined);
  if (settings) await backUpIfDue(tick, settings, taken);
  await taking;
}

async function snapshotIfDue({ host, log, keep, every }: Tick): Promise<Snapshot | undefined> {
  const names = (await unlessMissing(readdir(nodePaths.snapshots))) ?? [];
  const own = names.filter((name) => /^scheduled-.*\.db$/.test(name)).map((name) => ({ time: timeOfName(name) }));
  if (!isSnapshotDue(own, every, Date.now())) return undefined;
  const snapshot = await takeSnapshot(host, { members: await etcdMembersAt(host), kind: "scheduled", keep });
  log(`saved ${snapshot.path}${snapshot.keys instanceof Error ? `, with no keys: ${snapshot.keys.message}` : ""}`);
  return snapshot;
}

/** 0 for the leader. A member that is cut off, lags or is corrupt has none, and so sends nothing. */
function rankAmong(members: readonly EtcdMember[], address: string): number | undefined {
  const order = (member: EtcdMember): string => (member.leader ? "" : member.id);
  const sound = members.filter(hasAllData).sort((a, b) => order(a).localeCompare(order(b)));
  const rank = sound.findIndex((member) => member.address === address);
  return rank < 0 ? undefined : rank;
}

async function backUpIfDue(tick: Tick, settings: SenderSettings, taken: Snapshot | undefined): Promise<void> {
  const { host, signal, log, keep, every } = tick;
  const { identity, record } = await identify(host);
  if (!identity || !record) return;
  const bucket = new Bucket(settings.access, signal);
  const series = seriesOf(identity.clusterName, identity.clusterUid, record.etcdGeneration);
  const destination = { ...settings, bucket, series };
  let report: SenderReport = (await readRecord<SenderReport>(backupPaths.report)) ?? { clockOffset: 0 };
  const send = async (snapshot: WholeSnapshot): Promise<void> => {
    const sent = await sendBackup(destination, timeOfName(snapshot.path), packBackup(host, snapshot));
    report = reportOn(bucket, sent);
    log(`sent ${sent.name}`);
    await prune(destination, sent, keep);
  };
  try {
    const backups = await ownBackups(destination);
    const [now, since] = [
      Date.now() + bucket.clockOffset,
      (await stat(backupPaths.settings)).mtimeMs + bucket.clockOffset,
    ];
    report = reportOn(bucket, newestOf(backups, now));
    const outlook = { every, now, since, backups, uploads: await tidyUploads(destination, log) };
    // Most ticks end here, and leave etcd alone.
    if (!isBackupDue({ ...outlook, rank: 0 })) return;
    const members = await etcdMembersAt(host);
    const rank = rankAmong(members, record.address);
    if (rank === undefined) throw new KeeladmError("its etcd member is not well enough to be backed up");
    if (!isBackupDue({ ...outlook, rank })) return;
    // A try that fails must not push the host's own snapshots out, so one that is taken for it is not kept.
    if (taken && !(taken.keys instanceof Error)) await send({ path: taken.path, keys: taken.keys });
    else await withSnapshot(host, { members }, send);
  } catch (error) {
    report = { ...report, failure: redact(messageOf(error)).slice(0, 1000) };
    throw error;
  } finally {
    if (!signal.aborted) await writeFiles(host, [{ path: backupPaths.report, content: encodeRecord(report) }]);
  }
}
