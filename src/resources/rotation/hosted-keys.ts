// A hosted control plane has its keys once, in a Secret, and a rotation's files and progress in the same. Its pods follow
// that by the resources that come before a rotation's steps.
import type { HostingCluster } from "../../engine/control-plane.ts";
import { changeRecord, changeStore, readStore, storeName, storeObject } from "../../state/hosted/store.ts";
import { timeInName } from "../etcd/snapshot-manifest.ts";
import type { Progress, RotatedKey, Step } from "./progress.ts";
import type { HostStep, NewKeys } from "./rotation.ts";

declare module "../../state/hosted/store.ts" {
  interface HostedRecord {
    /** Those that are under way. */
    readonly rotations?: Readonly<Partial<Record<RotatedKey, Progress & NewKeys>>>;
  }
}

export async function stageKeys(
  { api, place }: HostingCluster,
  key: RotatedKey,
  made: NewKeys,
  now: number,
): Promise<void> {
  // Rule 8: an older snapshot can be read only with the old keys.
  await api.apply(
    storeObject(place, await readStore(api, place), `${storeName(place)}-${timeInName(now).toLowerCase()}`),
  );
  await changeRecord(api, place, ({ rotations }) => ({
    rotations: { ...rotations, [key]: { ...made, step: "prepared" } },
  }));
}

/** A step's files are put in place in the write that records it. With no step, the rotation is over. */
export async function recordStep(
  { api, place }: HostingCluster,
  key: RotatedKey,
  step: Step | undefined,
): Promise<void> {
  await changeStore(api, place, ({ record, keys }) => {
    const { [key]: staged, ...others } = record.rotations ?? {};
    // Those in the rotation's own folder are for a host's controller manager.
    const files = Object.entries(staged?.files[step as HostStep] ?? {}).filter(
      ([name]) => !name.startsWith("rotation/"),
    );
    return {
      keys: { ...keys, ...Object.fromEntries(files) },
      record: { ...record, rotations: step && staged ? { ...others, [key]: { ...staged, step } } : others },
    };
  });
}
