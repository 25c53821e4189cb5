// The file's store, from the operator's machine.
import { UsageError } from "../../errors.ts";
import { listStored, type StoredBackup } from "../../resources/backups/names.ts";
import { accessFrom, readStore } from "../../resources/backups/settings.ts";
import type { BackupSource } from "../../resources/recovery/backup-file.ts";
import type { Cluster } from "../../spec/cluster.ts";

/** The oldest first. */
export async function storedBackups(
  cluster: Cluster,
  signal: AbortSignal = new AbortController().signal,
): Promise<(StoredBackup & BackupSource)[]> {
  const { s3 } = cluster.backups;
  if (!s3) throw new UsageError("the cluster file has no backups.s3");
  const store = await readStore(cluster, s3);
  // Loaded only now, since no other command on this machine talks to S3.
  const { Bucket } = await import("../../clients/s3/bucket.ts");
  const bucket = new Bucket(accessFrom(store, process.env, []), signal);
  return (await listStored(bucket, store.prefix, cluster.name)).map((backup) => ({
    ...backup,
    async *open() {
      yield* await bucket.read(backup.key);
    },
  }));
}
