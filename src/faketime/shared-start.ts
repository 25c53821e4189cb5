import type { KubeClient } from "../clients/kube/client.ts";
import { pathOf, type ConfigMap, type Manifest } from "../clients/kube/objects.ts";
import { UsageError } from "../errors.ts";
import { quoted } from "../spec/file-error.ts";
import { decodeRecord, encodeRecord } from "../stored.ts";
import { appName } from "./names.ts";
import type { TimeValue } from "./time-value.ts";
import type { AdmissionContext } from "./webhook/plugin.ts";

/** CLUSTER_MODE: the real time at which a namespace's first recent pod asked for the same value. */
export type SharedStart = (
  value: TimeValue,
  context: Pick<AdmissionContext, "namespace" | "dryRun">,
  now: number,
) => Promise<number>;

type Starts = Readonly<Record<string, number>>;

export interface StartStore {
  read(): Promise<Starts>;
  update(change: (starts: Starts) => Starts): Promise<void>;
}

/** For how long pods share a start, or `undefined` if they do not. */
export function sharingSeconds({ CLUSTER_MODE = "", Namespace_Delay_Timeout }: NodeJS.ProcessEnv): number | undefined {
  if (!/^(true|false|)$/i.test(CLUSTER_MODE))
    throw new UsageError(`CLUSTER_MODE is ${quoted(CLUSTER_MODE)}; write true or false`);
  if (CLUSTER_MODE.toLowerCase() !== "true") return undefined;
  const seconds = Namespace_Delay_Timeout || "40";
  if (/^[1-9]\d{0,5}$/.test(seconds)) return Number(seconds);
  throw new UsageError(`Namespace_Delay_Timeout is ${quoted(seconds)}; write whole seconds, from 1 to 999999`);
}

export function shareStarts(store: StartStore, seconds: number): SharedStart {
  return async ({ kind, milliseconds, rate }, { namespace, dryRun }, now) => {
    const key = `${namespace} ${kind} ${milliseconds} x${rate}`;
    const recent = (starts: Starts): Starts =>
      Object.fromEntries(Object.entries(starts).filter(([, start]) => now - start < seconds * 1000));
    let start = recent(await store.read())[key];
    if (start === undefined && !dryRun) {
      await store.update((starts) => {
        const kept = { [key]: now, ...recent(starts) };
        start = kept[key];
        return kept;
      });
    }
    return start ?? now;
  };
}

/** For a server with no cluster, which therefore has no other replica. */
export function startsInMemory(): StartStore {
  let starts: Starts = {};
  return { read: async () => starts, update: async (change) => void (starts = change(starts)) };
}

export const startsConfigMap = (namespace: string): Manifest => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: `${appName}-starts`, namespace },
});

export function startsInCluster(client: KubeClient, namespace: string): StartStore {
  const path = pathOf(startsConfigMap(namespace));
  const startsIn = ({ data, metadata }: ConfigMap): Starts =>
    data?.record === undefined
      ? {}
      : decodeRecord<{ starts: Starts }>(data.record, `ConfigMap ${metadata.name}`).starts;
  return {
    read: async () => startsIn(await client.send<ConfigMap>({ path })),
    update: (change) =>
      client.update<ConfigMap>(path, (current) => ({
        metadata: {},
        data: { record: encodeRecord({ starts: change(startsIn(current)) }) },
      })),
  };
}
