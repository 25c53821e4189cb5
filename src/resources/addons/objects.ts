import { unlessNotFound } from "../../clients/http.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { groupPath, type KubeObject, type Manifest, type ObjectName } from "../../clients/kube/objects.ts";
import { memoized } from "../../memoized.ts";
import type { ManagedFields } from "./managed-fields.ts";

export interface Owner {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
}

export interface LiveMetadata extends Omit<KubeObject["metadata"], "ownerReferences"> {
  readonly ownerReferences?: readonly Owner[];
  readonly finalizers?: readonly string[];
  readonly managedFields?: readonly ManagedFields[];
}

/** An object as the cluster has it. It has a namespace only if its kind does. */
export interface LiveObject extends ObjectName {
  readonly path: string;
  readonly metadata: LiveMetadata;
  readonly spec?: unknown;
}

export interface ApiResource {
  /** The plural. */
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
  readonly verbs: readonly string[];
}

export interface Located {
  readonly path: string;
  readonly namespace: string | undefined;
}

export const groupOf = (apiVersion: string): string => apiVersion.slice(0, Math.max(apiVersion.indexOf("/"), 0));

export const isCustomGroup = (group: string): boolean => group.includes(".") && !group.endsWith(".k8s.io");

export function nameOf({ apiVersion, kind, metadata: { namespace, name } }: Manifest): ObjectName {
  return { group: groupOf(apiVersion), kind, namespace: namespace || undefined, name };
}

export const describeObject = ({ kind, namespace, name }: ObjectName): string =>
  `${kind} ${namespace ? `${namespace}/` : ""}${name}`;

/** Those of `names` that are not among `others`. */
export function notAmong(names: readonly ObjectName[], others: readonly ObjectName[]): ObjectName[] {
  const keyOf = ({ group, kind, namespace = "default", name }: ObjectName): string =>
    [group, kind, namespace, name].join(" ");
  const keys = new Set(others.map(keyOf));
  return names.filter((name) => !keys.has(keyOf(name)));
}

/** A manifest may give a namespace to a kind that has none, and that is ignored. */
export const isNamedBy = (live: ObjectName, { group, kind, namespace = "default", name }: ObjectName): boolean =>
  live.group === group && live.kind === kind && live.name === name && (live.namespace ?? namespace) === namespace;

export const isNamespace = ({ kind }: { readonly kind: string }): boolean => kind === "Namespace";
export const isDefinition = ({ kind }: { readonly kind: string }): boolean => kind === "CustomResourceDefinition";

export const holdersFirst = <T extends { readonly kind: string }>(objects: readonly T[]): T[] => {
  const rank = (object: T): number => Number(isNamespace(object) || isDefinition(object));
  return objects.toSorted((a, b) => rank(b) - rank(a));
};

/** The group and the kind that a CustomResourceDefinition defines. */
export function definedBy({
  spec,
}: {
  readonly kind: string;
  readonly spec?: unknown;
}): Pick<ObjectName, "group" | "kind"> {
  const { group, names } = spec as { group: string; names: { kind: string } };
  return { group, kind: names.kind };
}

/** Whether an object is in this namespace, or of the kind that this defines. */
export function isHolderOf(
  holder: Pick<LiveObject, "kind" | "spec"> & KubeObject,
  { group, kind, namespace }: ObjectName,
): boolean {
  if (isNamespace(holder)) return namespace === holder.metadata.name && !isNamespace({ kind });
  return isDefinition(holder) && definedBy(holder).group === group && definedBy(holder).kind === kind;
}

export const notServed = ({ kind, apiVersion }: Manifest): string => `the cluster has no ${kind} in ${apiVersion}`;

export async function resourcesAt(api: KubeClient, apiVersion: string): Promise<ApiResource[]> {
  const served = await api.get<{ resources: ApiResource[] }>(groupPath(apiVersion));
  return served?.resources.filter(({ name }) => !name.includes("/")) ?? [];
}

/** Where a kind is served, at whichever version of its group has it. */
export async function findKind(
  api: KubeClient,
  { group, kind }: Pick<ObjectName, "group" | "kind">,
): Promise<{ apiVersion: string; resource: ApiResource } | undefined> {
  const served = group ? await api.get<{ versions: { groupVersion: string }[] }>(`/apis/${group}`) : undefined;
  for (const { groupVersion: apiVersion } of group ? (served?.versions ?? []) : [{ groupVersion: "v1" }]) {
    const resource = (await resourcesAt(api, apiVersion)).find((each) => each.kind === kind);
    if (resource) return { apiVersion, resource };
  }
  return undefined;
}

export const collectionPath = (apiVersion: string, { name }: ApiResource, namespace: string | undefined): string =>
  `${groupPath(apiVersion)}${namespace ? `/namespaces/${encodeURIComponent(namespace)}` : ""}/${name}`;

function placeOf(apiVersion: string, resource: ApiResource, object: ObjectName): Located {
  const namespace = resource.namespaced ? (object.namespace ?? "default") : undefined;
  return { path: `${collectionPath(apiVersion, resource, namespace)}/${encodeURIComponent(object.name)}`, namespace };
}

/** `undefined` if the cluster does not serve the kind at the manifest's version. */
export const locate = (api: KubeClient, manifest: Manifest): Promise<Located | undefined> => locator(api)(manifest);

/** A `locate` that asks only once what each version of a group serves. */
export function locator(api: KubeClient): (manifest: Manifest) => Promise<Located | undefined> {
  const served = memoized((apiVersion: string) => resourcesAt(api, apiVersion));
  return async (manifest) => {
    const resource = (await served(manifest.apiVersion)).find(({ kind }) => kind === manifest.kind);
    return resource && placeOf(manifest.apiVersion, resource, nameOf(manifest));
  };
}

/** Those of the objects that exist. What a Secret holds is not kept. */
export async function readObjects(api: KubeClient, names: readonly ObjectName[]): Promise<LiveObject[]> {
  const kinds = new Map<string, Awaited<ReturnType<typeof findKind>>>();
  const found = new Map<string, LiveObject>();
  for (const name of names) {
    const key = `${name.group} ${name.kind}`;
    if (!kinds.has(key)) kinds.set(key, await findKind(api, name));
    const served = kinds.get(key);
    if (!served) continue;
    const place = placeOf(served.apiVersion, served.resource, name);
    const live = await api.get<Pick<LiveObject, "metadata" | "spec">>(place.path);
    if (live) found.set(place.path, { ...name, ...place, metadata: live.metadata, spec: live.spec });
  }
  return [...found.values()];
}

/** Fails if another object has taken the name since this one was read. */
export async function deleteObject(api: KubeClient, { path, metadata }: LiveObject): Promise<void> {
  // Without that policy, a Job leaves its pods behind.
  const body = { propagationPolicy: "Background", preconditions: { uid: metadata.uid } };
  await api.send({ method: "DELETE", path, body }).catch(unlessNotFound);
}
