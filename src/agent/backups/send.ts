// The sender's work in the store. Whatever fails, no older backup is lost.
import { Readable } from "node:stream";
import { encrypted } from "../../clients/age.ts";
import type { Bucket, Upload } from "../../clients/s3/bucket.ts";
import { S3Error } from "../../clients/s3/connection.ts";
import { KeeladmError } from "../../errors.ts";
import {
  backupAt,
  isOf,
  keyOfBackup,
  listStored,
  nameOf,
  type BackupName,
  type Series,
  type StoredBackup,
} from "../../resources/backups/names.ts";
import type { SenderReport } from "../../resources/backups/report.ts";
import { isAbandoned, surplusOf } from "../../resources/backups/schedule.ts";
import type { SenderSettings } from "../../resources/backups/settings.ts";
import type { Log } from "../log.ts";

export interface Destination extends Omit<SenderSettings, "access"> {
  readonly bucket: Bucket;
  readonly series: Series;
}

export async function ownBackups({ bucket, prefix, series }: Destination): Promise<StoredBackup[]> {
  return (await listStored(bucket, prefix, series.cluster)).filter((backup) => isOf(series, backup));
}

/** `takenAt` is by this machine's clock, which may be wrong. The name is by the store's, which all control planes share. */
export async function sendBackup(
  destination: Destination,
  takenAt: number,
  content: AsyncIterable<Uint8Array>,
): Promise<StoredBackup> {
  const { bucket, prefix, series, recipients } = destination;
  const key = keyOfBackup(prefix, nameOf(series, takenAt + bucket.clockOffset));
  const bytes = await bucket.write(key, await encrypted(content, recipients));
  const sent = (await ownBackups(destination)).find((backup) => backup.key === key);
  if (sent?.bytes === bytes) return sent;
  if (sent) await bucket.delete(key);
  throw new KeeladmError(`the store took ${bytes} bytes for ${key}, and then listed ${sent?.bytes ?? "none"}`);
}

export const reportOn = ({ clockOffset }: Bucket, newest: StoredBackup | undefined): SenderReport => ({
  newest: newest && { name: newest.name, time: newest.time, bytes: newest.bytes },
  clockOffset,
});

export async function prune(destination: Destination, sent: StoredBackup, keep: number): Promise<void> {
  for (const { key } of surplusOf(await ownBackups(destination), sent, keep)) await destination.bucket.delete(key);
}

/**
 * Aborts the uploads that this cluster's control planes have abandoned, in any generation. Returns those of this series that
 * are left, each with the time at which it last made progress.
 */
export async function tidyUploads({ bucket, prefix, series }: Destination, log: Log): Promise<BackupName[]> {
  // A store may lack these calls, or the keys the right to them. An upload may also end while it is asked after.
  const unlessRefused = (error: unknown): never[] => {
    if (!(error instanceof S3Error)) throw error;
    log(error.message);
    return [];
  };
  const tidy = async (upload: Upload): Promise<BackupName[]> => {
    const backup = backupAt(prefix, upload.key);
    if (backup?.cluster !== series.cluster || backup.id !== series.id) return [];
    const time = Math.max(backup.time, ...(await bucket.partTimes(upload)).filter(Number.isFinite));
    if (!isAbandoned({ time }, Date.now() + bucket.clockOffset))
      return isOf(series, backup) ? [{ ...backup, time }] : [];
    await bucket.abort(upload);
    log(`aborted the unfinished upload of ${backup.name}`);
    return [];
  };
  const left: BackupName[] = [];
  for (const upload of await bucket.uploads(`${prefix}${series.cluster}-`).catch(unlessRefused))
    left.push(...(await tidy(upload).catch(unlessRefused)));
  return left;
}

/** Does all that sending a backup takes, with an object of no content. `name` is one that no backup has. */
export async function checkStore(
  bucket: Bucket,
  { prefix, recipients }: Omit<SenderSettings, "access">,
  name: string,
): Promise<void> {
  const key = `${prefix}${name}`;
  await bucket.list(key);
  await bucket.write(key, await encrypted(Readable.from([]), recipients));
  await bucket.delete(key);
}
