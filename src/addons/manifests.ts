import { failingAs } from "../errors.ts";
import type { KubeClient } from "../kube/client.ts";
import { groupPath, type Manifest } from "../kube/objects.ts";
import { waitUntilClear } from "../wait.ts";

/** Enough to find an object again, at whatever version its kind is served by then. */
export interface ObjectName {
  readonly group: string;
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name: string;
}

interface Resource {
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

const groupOf = (apiVersion: string): string => apiVersion.slice(0, Math.max(apiVersion.indexOf("/"), 0));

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

/** `undefined` if the cluster does not serve the kind at that version. */
async function locate(api: KubeClient, apiVersion: string, object: ObjectName): Promise<Located | undefined> {
  const served = await api.get<{ resources: Resource[] }>(groupPath(apiVersion));
  const resource = served?.resources.find(({ kind, name }) => kind === object.kind && !name.includes("/"));
  if (!resource) return undefined;
  const namespace = resource.namespaced ? (object.namespace ?? "default") : undefined;
  const steps = [...(namespace ? ["namespaces", namespace] : []), resource.name, object.name];
  return { path: [groupPath(apiVersion), ...steps.map(encodeURIComponent)].join("/"), namespace };
}

interface Located {
  readonly path: string;
  readonly namespace: string | undefined;
}

const isDefinition = ({ kind }: { kind: string }): boolean => kind === "CustomResourceDefinition";
const holdsOthers = (object: { kind: string }): boolean => object.kind === "Namespace" || isDefinition(object);
const holdersFirst = <T extends { kind: string }>(objects: readonly T[]): T[] =>
  objects.toSorted((a, b) => Number(holdsOthers(b)) - Number(holdsOthers(a)));

export async function applyManifests(
  api: KubeClient,
  objects: readonly Manifest[],
  signal: AbortSignal,
): Promise<void> {
  // A kind is served a moment after it has been defined.
  const seconds = objects.some(isDefinition) ? 30 : 0;
  for (const object of holdersFirst(objects)) {
    const name = nameOf(object);
    const applyOnceServed = async (): Promise<string | undefined> => {
      const located = await locate(api, object.apiVersion, name);
      if (!located) return `the cluster has no ${object.kind} in ${object.apiVersion}`;
      await api.apply({ ...object, metadata: { ...object.metadata, namespace: located.namespace } }, located.path);
      return undefined;
    };
    await waitUntilClear(applyOnceServed, { what: "its kind", seconds, signal }).catch(failingAs(describeObject(name)));
  }
}

export async function deleteObjects(api: KubeClient, names: readonly ObjectName[]): Promise<void> {
  for (const name of holdersFirst(names).reverse()) {
    const group = name.group
      ? await api.get<{ versions: { groupVersion: string }[] }>(`/apis/${name.group}`)
      : undefined;
    for (const apiVersion of name.group ? (group?.versions.map(({ groupVersion }) => groupVersion) ?? []) : ["v1"]) {
      const located = await locate(api, apiVersion, name);
      // Without this, a Job leaves its pods behind.
      if (located) await api.delete(`${located.path}?propagationPolicy=Background`);
    }
  }
}
