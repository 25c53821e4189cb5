// A backup's name in the store says whose it is, since its content can be read only with the secret key.
import type { Bucket } from "../../clients/s3/bucket.ts";
import { timeInName, timeOfName } from "../etcd/snapshot-manifest.ts";

/** One history of one cluster. A namesake has another `id`, and a restored or rehearsed cluster another `generation`. */
export interface Series {
  readonly cluster: string;
  /** The start of the cluster's UID. */
  readonly id: string;
  readonly generation: number;
}

export interface BackupName extends Series {
  readonly name: string;
  /** By the store's clock, in milliseconds since 1970. */
  readonly time: number;
}

export interface StoredBackup extends BackupName {
  readonly key: string;
  readonly bytes: number;
}

const ending = ".tar.age";

export const seriesOf = (cluster: string, uid: string, generation: number): Series => ({
  cluster,
  id: uid.replaceAll("-", "").slice(0, 12),
  generation,
});

export const isOf = (series: Series, { cluster, id, generation }: Series): boolean =>
  cluster === series.cluster && id === series.id && generation === series.generation;

export const nameOf = ({ cluster, id, generation }: Series, time: number): string =>
  `${cluster}-${timeInName(time)}-${id}-${generation}`;

export function parseBackupName(name: string): BackupName | undefined {
  const [, cluster, stamp = "", id = "", generation] = /^([a-z0-9-]+)-(\d{8}T\d{6}Z)-(\w+)-(\d+)$/.exec(name) ?? [];
  const time = timeOfName(stamp);
  return cluster && Number.isFinite(time) ? { name, cluster, id, generation: Number(generation), time } : undefined;
}

export const keyOfBackup = (prefix: string, name: string): string => `${prefix}${name}${ending}`;

export function backupAt(prefix: string, key: string): BackupName | undefined {
  return key.startsWith(prefix) && key.endsWith(ending)
    ? parseBackupName(key.slice(prefix.length, -ending.length))
    : undefined;
}

/** Those of every cluster of this name, the oldest first. */
export async function listStored(bucket: Bucket, prefix: string, cluster: string): Promise<StoredBackup[]> {
  return (await bucket.list(`${prefix}${cluster}-`))
    .flatMap((object) => {
      const backup = backupAt(prefix, object.key);
      return backup?.cluster === cluster ? [{ ...backup, ...object }] : [];
    })
    .sort((a, b) => a.time - b.time);
}
