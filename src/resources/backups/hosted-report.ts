// What the upkeep of a hosted control plane has done, so that `status` and `backup list` need no pod of their own.
import type { ConfigMap } from "../../clients/kube/objects.ts";
import { findObject, type Hosting } from "../../state/hosted/hosting.ts";
import { nameIn, type Place } from "../../state/hosted/place.ts";
import { decodeRecord } from "../../stored.ts";
import { timeOfName } from "../etcd/snapshot-manifest.ts";
import type { Sender } from "./report.ts";

export interface UpkeepReport {
  /** Those on its volume. Each is a whole backup, named by its kind and its time. */
  readonly snapshots: readonly { readonly name: string; readonly bytes: number }[];
  readonly sender?: Sender | undefined;
  /** Why its last run failed. */
  readonly failure?: string | undefined;
}

/** Of the volume's claim, and of the report's ConfigMap. */
export const snapshotsName = (place: Place): string => nameIn(place, "snapshots");

export const reportKey = "report.json";

export function reportIn(configMap: object | undefined): UpkeepReport {
  const text = (configMap as ConfigMap | undefined)?.data?.[reportKey];
  return text === undefined ? { snapshots: [] } : decodeRecord(text, "the upkeep's report");
}

export const upkeepReportOf = (hosting: Hosting): UpkeepReport =>
  reportIn(findObject(hosting, "ConfigMap", snapshotsName(hosting.place)));

/** As `backup list` names them, the oldest first. */
export function hostedSnapshots(hosting: Hosting): { name: string; file: string; time: number; bytes: number }[] {
  return upkeepReportOf(hosting)
    .snapshots.map(({ name, bytes }) => ({
      name: `${snapshotsName(hosting.place)}:${name}`,
      file: name,
      time: timeOfName(name),
      bytes,
    }))
    .sort((a, b) => a.time - b.time);
}
