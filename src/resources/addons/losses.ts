import type { KubeClient } from "../../clients/kube/client.ts";
import type { ObjectName } from "../../clients/kube/objects.ts";
import { shortList } from "../../short-list.ts";
import { allFinished } from "../../wait.ts";
import { contentsOfDefinition, contentsOfNamespace, listKind, type Contents, type Listed } from "./contents.ts";
import {
  describeObject,
  groupOf,
  isCustomGroup,
  isDefinition,
  isNamespace,
  readObjects,
  type LiveObject,
  type Owner,
} from "./objects.ts";

/** Something that applying the file again would not bring back. */
export interface Loss {
  readonly object: string;
  /** What goes with it, or why it goes. */
  readonly detail?: string | undefined;
}

const snapshots = "snapshot.storage.k8s.io";
const groupSnapshots = "groupsnapshot.storage.k8s.io";

/** Kinds that hold other objects, a volume's data or a key. */
const dataKinds = [
  { group: "", kind: "Namespace" },
  { group: "apiextensions.k8s.io", kind: "CustomResourceDefinition" },
  { group: "", kind: "PersistentVolumeClaim" },
  { group: "", kind: "PersistentVolume" },
  { group: snapshots, kind: "VolumeSnapshot" },
  { group: snapshots, kind: "VolumeSnapshotContent" },
  { group: groupSnapshots, kind: "VolumeGroupSnapshot" },
  { group: groupSnapshots, kind: "VolumeGroupSnapshotContent" },
  { group: "", kind: "Secret" },
] as const;

export const holdsData = (object: ObjectName): boolean =>
  dataKinds.some(({ group, kind }) => object.group === group && object.kind === kind);

export const describeLoss = ({ object, detail }: Loss): string => (detail ? `${object} (${detail})` : object);

/** What is lost if these objects are deleted. */
export async function lossesOf(api: KubeClient, doomed: readonly LiveObject[]): Promise<Loss[]> {
  if (doomed.length === 0) return [];
  const losses: Loss[] = [];
  for (const object of doomed) losses.push(...(await directLoss(api, object)));
  for (const { dependent, root } of await dependentsOf(api, doomed)) {
    const details = [`owned by ${describeObject(root)}`, (await directLoss(api, dependent))[0]?.detail];
    losses.push({ object: describeObject(dependent), detail: details.filter(Boolean).join(", ") });
  }
  return losses;
}

async function directLoss(api: KubeClient, live: LiveObject): Promise<Loss[]> {
  const object = describeObject(live);
  if (!holdsData(live)) {
    // An operator sets a finalizer in order to delete what the object stands for, such as a database or a bucket.
    const isCustom = isCustomGroup(live.group);
    const finalizers = isCustom ? (live.metadata.finalizers ?? []) : [];
    return finalizers.length > 0 ? [{ object, detail: `with whatever ${finalizers.join(", ")} cleans up` }] : [];
  }
  if (isNamespace(live))
    return [{ object, detail: describeContents(await contentsOfNamespace(api, live.name), false) }];
  if (isDefinition(live)) return [{ object, detail: describeContents(await contentsOfDefinition(api, live), true) }];
  const { volumeName } = (live.spec ?? {}) as { volumeName?: string };
  return [{ object, detail: volumeName && `bound to PersistentVolume ${volumeName}` }];
}

const namesShown = 5;

/** By kind, and those that hold data first. What a controller has made, such as a Deployment's pods, is left out. */
export function describeContents({ objects, unread }: Contents, withNamespaces: boolean): string {
  const plain = objects.filter((each) => !holdsData(each) && (withNamespaces || !each.metadata.ownerReferences));
  const shown = [...objects.filter(holdsData), ...plain];
  const parts = [...new Set(shown.map(({ kind }) => kind))].map((kind) => {
    const names = shown
      .filter((each) => each.kind === kind)
      .map(({ namespace, name }) => (withNamespaces && namespace ? `${namespace}/${name}` : name));
    return `${kind} ${shortList(names, namesShown)}`;
  });
  if (unread.length > 0) parts.push(`whatever it has of ${unread.join(", ")}, which could not be listed`);
  return parts.length > 0 ? `with ${parts.join("; ")}` : "empty now";
}

/**
 * The holders of data that the garbage collector would delete next: the claims of a StatefulSet whose policy says so,
 * or those that an operator has made for one of its objects.
 */
async function dependentsOf(
  api: KubeClient,
  doomed: readonly LiveObject[],
): Promise<{ dependent: LiveObject; root: LiveObject }[]> {
  const doomedByUid = new Map(doomed.map((object) => [object.metadata.uid, object]));
  const roots = new Map<string | undefined, LiveObject | undefined>(doomedByUid);
  const rootAbove = async ({ uid, apiVersion, kind, name }: Owner, namespace?: string): Promise<void> => {
    // Set at once, since owners can form a circle.
    roots.set(uid, undefined);
    const [owner] = await readObjects(api, [{ group: groupOf(apiVersion), kind, namespace, name }]);
    if (owner?.metadata.uid === uid) roots.set(uid, await rootOf(owner));
  };
  const rootOf = async ({ metadata, namespace }: Listed): Promise<LiveObject | undefined> => {
    for (const owner of metadata.ownerReferences ?? []) {
      if (!roots.has(owner.uid)) await rootAbove(owner, namespace);
      if (roots.get(owner.uid)) return roots.get(owner.uid);
    }
    return undefined;
  };
  const found = [];
  for (const listed of (await allFinished(dataKinds.map((kind) => listKind(api, kind)))).flat()) {
    const root = doomedByUid.has(listed.metadata.uid) ? undefined : await rootOf(listed);
    if (root) found.push(...(await readObjects(api, [listed])).map((dependent) => ({ dependent, root })));
  }
  return found;
}
