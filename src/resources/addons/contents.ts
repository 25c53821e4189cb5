import type { KubeClient } from "../../clients/kube/client.ts";
import type { ObjectName } from "../../clients/kube/objects.ts";
import { KeeladmError } from "../../errors.ts";
import { allFinished } from "../../wait.ts";
import {
  collectionPath,
  definedBy,
  findKind,
  groupOf,
  resourcesAt,
  type LiveMetadata,
  type LiveObject,
} from "./objects.ts";

export interface Listed extends ObjectName {
  readonly metadata: LiveMetadata;
}

export interface Contents {
  readonly objects: readonly Listed[];
  /** The API groups that did not answer, as an aggregated one does not while its pods are down. */
  readonly unread: readonly string[];
}

type KindName = Pick<ObjectName, "group" | "kind">;

async function listAt(api: KubeClient, path: string, { group, kind }: KindName): Promise<Listed[]> {
  const pick = ({ metadata }: { metadata: LiveMetadata }): Listed => {
    const { namespace, name } = metadata;
    return { group, kind, namespace, name, metadata };
  };
  // Helm's revisions are large, and say nothing that the release's objects do not.
  const query: Record<string, string> =
    !group && kind === "Secret" ? { fieldSelector: "type!=helm.sh/release.v1" } : {};
  return (await api.list(path, pick, query)).items;
}

/** In all namespaces. */
export async function listKind(api: KubeClient, kind: KindName): Promise<Listed[]> {
  const served = await findKind(api, kind);
  return served ? listAt(api, collectionPath(served.apiVersion, served.resource, undefined), kind) : [];
}

export const contentsOfDefinition = (api: KubeClient, definition: LiveObject): Promise<Contents> =>
  contentsOfGroup(definedBy(definition).group, () => listKind(api, definedBy(definition)));

export async function contentsOfNamespace(api: KubeClient, namespace: string): Promise<Contents> {
  const { groups } = await api.send<{ groups: { versions: { groupVersion: string }[] }[] }>({ path: "/apis" });
  const versionsByGroup = [["v1"], ...groups.map(({ versions }) => versions.map(({ groupVersion }) => groupVersion))];
  const found = await allFinished(
    versionsByGroup.map((versions) =>
      contentsOfGroup(groupOf(versions[0] ?? "") || "v1", () => listGroup(api, versions, namespace)),
    ),
  );
  return {
    objects: found.flatMap(({ objects }) => objects).filter((object) => !isInEveryNamespace(object)),
    unread: found.flatMap(({ unread }) => unread),
  };
}

async function contentsOfGroup(group: string, list: () => Promise<Listed[]>): Promise<Contents> {
  try {
    return { objects: await list(), unread: [] };
  } catch (error) {
    if (!(error instanceof KeeladmError)) throw error;
    return { objects: [], unread: [group] };
  }
}

async function listGroup(api: KubeClient, versions: readonly string[], namespace: string): Promise<Listed[]> {
  const byKind = new Map<string, Listed[]>();
  for (const apiVersion of versions) {
    for (const resource of await resourcesAt(api, apiVersion)) {
      const { kind, namespaced, verbs } = resource;
      const isStored = namespaced && verbs.includes("list") && verbs.includes("delete") && kind !== "Event";
      if (!isStored || byKind.has(kind)) continue;
      const path = collectionPath(apiVersion, resource, namespace);
      byKind.set(kind, await listAt(api, path, { group: groupOf(apiVersion), kind }));
    }
  }
  return [...byKind.values()].flat();
}

const isInEveryNamespace = ({ kind, name }: ObjectName): boolean =>
  (kind === "ServiceAccount" && name === "default") || (kind === "ConfigMap" && name === "kube-root-ca.crt");
