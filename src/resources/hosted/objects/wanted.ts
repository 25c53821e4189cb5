import { digestOf } from "../../../clients/host/files.ts";
import { holds, type Manifest } from "../../../clients/kube/objects.ts";
import { findObject } from "../../../state/hosted/hosting.ts";
import { revisionAnnotation } from "../../../state/hosted/pods.ts";
import { encodeRecord } from "../../../stored.ts";
import type { DesiredBackups } from "../../backups/resource.ts";
import { accessFrom, type SenderSettings } from "../../backups/settings.ts";
import type { ContentsByPool } from "../../files/resource.ts";
import type { HostedState } from "../hosted-state.ts";
import type { HostedPrograms } from "../programs.ts";
import { apiPods, controllerPods, deploymentOf } from "./components.ts";
import { etcdObjects, etcdPods } from "./etcd.ts";
import { networkObjects } from "./network.ts";
import { budgetOf, type Pods, type SettingsFile } from "./pod.ts";
import { upkeepName, upkeepObjects } from "./upkeep.ts";

/** What a hosted control plane is made from, beyond the file's own text. */
export interface DesiredHosting {
  readonly hostedPrograms?: HostedPrograms | undefined;
  readonly contents: ContentsByPool;
  readonly backups?: DesiredBackups;
}

/** The pool's own. The others are for a node's containerd. */
export function filesOf({ cluster }: HostedState, { contents }: DesiredHosting): SettingsFile[] {
  const pool = cluster.pools.find(({ hosted }) => hosted);
  return (contents.get(pool?.name ?? "")?.files ?? []).filter(({ path }) =>
    pool?.files.some((file) => file.path === path),
  );
}

export const recordedFilesOf = (state: HostedState, desired: DesiredHosting): Record<string, string> =>
  Object.fromEntries(
    filesOf(state, desired).map(({ path, content }) => [path, Buffer.from(content).toString("base64")]),
  );

/** Without the keys for S3 at hand, the upkeep could only be written as one that sends nothing. */
export function keepsUpkeep({ hosting, place }: HostedState, { backups }: DesiredHosting): boolean {
  const live = findObject(hosting, "CronJob", upkeepName(place))?.spec as { suspend?: boolean } | undefined;
  return backups !== undefined && "unreadable" in backups && live !== undefined && !live.suspend;
}

export function senderSettingsOf({ cluster }: HostedState, { backups: store }: DesiredHosting): string | undefined {
  if (!store || "unreadable" in store) return undefined;
  const { recipients = [] } = cluster.backups;
  const settings: SenderSettings = { access: accessFrom(store, {}, []), prefix: store.prefix, recipients };
  return encodeRecord(settings);
}

export function wantedPods(state: HostedState, desired: DesiredHosting): Record<"etcd" | "api" | "controllers", Pods> {
  const files = filesOf(state, desired);
  return {
    etcd: etcdPods(state, files),
    api: apiPods(state, files, desired.hostedPrograms?.sidecar ?? ""),
    controllers: controllerPods(state, files),
  };
}

/** With its digest, by which a field that is no longer wanted shows. One that cannot change is named by its content. */
export function stamped(object: Manifest): Manifest {
  if (object.immutable) return object;
  const annotations = { [revisionAnnotation]: digestOf(object).slice(0, 16) };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

function componentObjects(state: HostedState, desired: DesiredHosting, part: "api" | "controllers"): Manifest[] {
  const pods = wantedPods(state, desired)[part];
  return [...pods.mounted, deploymentOf(state, part, pods), budgetOf(state.place, part)];
}

const objectsOfPart = {
  etcd: (state, desired) => etcdObjects(state, filesOf(state, desired)),
  api: (state, desired) => [...networkObjects(state), ...componentObjects(state, desired, "api")],
  controllers: (state, desired) => componentObjects(state, desired, "controllers"),
  upkeep: (state, desired) =>
    upkeepObjects(state, desired.hostedPrograms?.upkeep ?? "", senderSettingsOf(state, desired)),
} satisfies Record<string, (state: HostedState, desired: DesiredHosting) => Manifest[]>;

export type LastingPart = keyof typeof objectsOfPart;

/** By default of all parts, which is all but the two Secrets of keys. */
export function wantedObjects(
  state: HostedState,
  desired: DesiredHosting,
  parts = Object.keys(objectsOfPart) as LastingPart[],
): Manifest[] {
  const all = parts.flatMap((part) => objectsOfPart[part](state, desired));
  return [...new Map(all.map((object) => [describe(object), stamped(object)])).values()];
}

export const describe = ({ kind, metadata }: Manifest): string => `${kind} ${metadata.name}`;

export const liveOf = ({ hosting }: HostedState, { kind, metadata }: Manifest): Manifest | undefined =>
  findObject(hosting, kind, metadata.name);

/** 0 for an object that is missing, or of a kind that has none. */
export const replicasOf = (object: Manifest | undefined): number =>
  (object?.spec as { replicas?: number } | undefined)?.replicas ?? 0;

export const isInPlace = (state: HostedState, object: Manifest): boolean =>
  object.immutable ? liveOf(state, object) !== undefined : holds(liveOf(state, object), object);

export const revisionOf = ({ template }: Pods): string => template.metadata.annotations[revisionAnnotation] ?? "";
