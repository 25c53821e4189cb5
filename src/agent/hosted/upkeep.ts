// One run of a hosted control plane's CronJob. It does what a control plane's agent and timer do on a host.
import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { connect } from "node:net";
import retry from "p-retry";
import { EtcdClient } from "../../clients/etcd/client.ts";
import { sha256 } from "../../clients/host/files.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { Bucket } from "../../clients/s3/bucket.ts";
import { messageOf, unlessMissing } from "../../errors.ts";
import { redact } from "../../redact.ts";
import { reportIn, reportKey, snapshotsName, type UpkeepReport } from "../../resources/backups/hosted-report.ts";
import { seriesOf } from "../../resources/backups/names.ts";
import type { Sender } from "../../resources/backups/report.ts";
import { isSnapshotDue, newestOf } from "../../resources/backups/schedule.ts";
import type { SenderSettings } from "../../resources/backups/settings.ts";
import { takeHostedBackup } from "../../resources/hosted/backup.ts";
import { pkiName, recipeIn, reissue, staleness } from "../../resources/hosted/pki/derive.ts";
import { programPaths, type UpkeepSettings, type UpkeepTask } from "../../resources/hosted/programs.ts";
import { addressOf, memberNames, pathIn } from "../../state/hosted/place.ts";
import { filesIn, readStore, type HostedRecord } from "../../state/hosted/store.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";
import { checkStore, ownBackups, prune, reportOn, sendBackup, tidyUploads } from "../backups/send.ts";
import type { Log } from "../log.ts";
import { SnapshotFolder, type Saved } from "./snapshot-folder.ts";

export interface Upkeep extends UpkeepSettings {
  readonly hosting: KubeClient;
  readonly signal: AbortSignal;
  readonly log: Log;
}

const snapshots = new SnapshotFolder(programPaths.volume);

/** Those from before a restore are of another history. A generation is numbered by its time, unless a clock was wrong. */
async function scheduledSince({ generation }: HostedRecord): Promise<Saved[]> {
  const since = generation * 1000 <= Date.now() ? generation * 1000 : 0;
  return (await snapshots.list("scheduled")).filter(({ time }) => time >= since);
}

/** Each part goes ahead though an earlier one has failed, and the report says what came of all. */
export async function runUpkeep(upkeep: Upkeep, task: UpkeepTask): Promise<void> {
  const { hosting, place } = upkeep;
  const reportPath = pathIn(place, "ConfigMap", snapshotsName(place));
  const failures: unknown[] = [];
  const attempt = <T>(work: Promise<T>): Promise<T | undefined> =>
    work.catch((error: unknown) => void failures.push(error));

  await attempt(renewIfDue(upkeep));
  await attempt(saveIfDue(upkeep, task));
  let { sender } = reportIn(await hosting.get(reportPath));
  const settings = await unlessMissing(readFile(programPaths.sender, "utf8"));
  if (settings === undefined) sender = undefined;
  else if (task === "scheduled") {
    const failed = (error: unknown): Sender | undefined =>
      sender && {
        ...sender,
        report: { clockOffset: 0, ...sender.report, failure: redact(messageOf(error)).slice(0, 1000) },
      };
    sender = (await attempt(sendIfDue(upkeep, settings, sender))) ?? failed(failures.at(-1));
  }

  const sized = async ({ name }: Saved): Promise<UpkeepReport["snapshots"][number]> => ({
    name,
    bytes: (await stat(snapshots.pathOf({ name }))).size,
  });
  const failure = failures.length > 0 ? redact(failures.map(messageOf).join("; ")).slice(0, 1000) : undefined;
  const report: UpkeepReport = { snapshots: await Promise.all((await snapshots.list()).map(sized)), sender, failure };
  await hosting.patch(reportPath, { data: { [reportKey]: encodeRecord(report) } });
  if (failures.length > 0) throw failures[0];
}

async function renewIfDue({ hosting, place, log }: Upkeep): Promise<void> {
  const renewed = await reissue(hosting, place, (files, keys) =>
    staleness(files, keys, recipeIn(files), Date.now()) ? recipeIn(files) : undefined,
  );
  if (renewed) log("renewed the control plane's certificates");
}

async function saveIfDue({ hosting, place, keep, every, signal, log }: Upkeep, task: UpkeepTask): Promise<void> {
  const now = Date.now();
  const store = (): ReturnType<typeof readStore> => readStore(hosting, place);
  const { record } = await store();
  if (task === "scheduled" && (keep === 0 || !isSnapshotDue(await scheduledSince(record), every, now))) return;
  const files = filesIn(await hosting.send({ path: pathIn(place, "Secret", pkiName(place)) }));
  const [ca = "", cert = "", key = ""] = ["etcd/ca.crt", "apiserver-etcd-client.crt", "apiserver-etcd-client.key"].map(
    (name) => files[name],
  );
  const take = (member: string): ReturnType<typeof takeHostedBackup> => {
    const dial = async (address: string, port: number): Promise<ReturnType<typeof connect>> =>
      connect(port, address === "localhost" ? addressOf(place, member) : address);
    return takeHostedBackup(place.cluster, new EtcdClient(dial, { ca, cert, key }, 5), store, now);
  };
  // A pod's first connections can fail while the network's rules catch up with it, and any one member may be down.
  const members = memberNames(place, record.size);
  const read = async (): Promise<AsyncIterable<Uint8Array>> =>
    (await retry((attempt) => take(members[attempt % members.length] ?? ""), { retries: 6, factor: 1, signal }))
      .content;
  await snapshots.save({ kind: task, time: now, keep: task === "scheduled" ? keep : 2 }, read, log);
}

/** The newest scheduled snapshot goes to S3, unless that has it. Settings that are new are first tried in full. */
async function sendIfDue(
  { hosting, place, keep, every, signal, log }: Upkeep,
  text: string,
  before: Sender | undefined,
): Promise<Sender> {
  const settings = decodeRecord<SenderSettings>(text, programPaths.sender);
  const [bucket, settingsSha256] = [new Bucket(settings.access, signal), sha256(text)];
  const isNew = before?.settingsSha256 !== settingsSha256;
  if (isNew) await checkStore(bucket, settings, `${place.cluster}-check`);
  const { record } = await readStore(hosting, place);
  const destination = { ...settings, bucket, series: seriesOf(place.cluster, record.uid, record.generation) };
  let newest = newestOf(await ownBackups(destination), Date.now() + bucket.clockOffset);
  await tidyUploads(destination, log);
  const saved = newestOf(await scheduledSince(record), Date.now());
  if (saved && saved.time + bucket.clockOffset > (newest?.time ?? 0) + (every * 1000) / 2) {
    newest = await sendBackup(destination, saved.time, createReadStream(snapshots.pathOf(saved)));
    log(`sent ${newest.name}`);
    await prune(destination, newest, keep);
  }
  return { settingsSha256, since: before && !isNew ? before.since : Date.now(), report: reportOn(bucket, newest) };
}
