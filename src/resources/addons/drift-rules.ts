import type { Manifest } from "../../clients/kube/objects.ts";
import { isTree } from "../../spec/reading/tree.ts";
import { findEdits, valueAt, type Comparison, type Path } from "./edits.ts";
import { isAppliedBy, type FieldSet, type ManagedFields } from "./managed-fields.ts";
import { groupOf, isCustomGroup, type LiveMetadata } from "./objects.ts";
import { originAnnotation } from "./ownership.ts";

/** An object with all its fields, as the API server returns it. */
export interface Stored extends Manifest {
  readonly metadata: LiveMetadata;
}

/** An object that an add-on has written, and how. */
export interface Expected {
  readonly manifest: Manifest;
  readonly manager: "keeladm" | "helm";
  readonly serverSide: boolean;
}

export const isSecret = ({ apiVersion, kind }: Manifest): boolean => apiVersion === "v1" && kind === "Secret";

const isCustom = ({ apiVersion }: Manifest): boolean => isCustomGroup(groupOf(apiVersion));

export const isIgnored = ({ metadata }: Manifest): boolean => metadata.annotations?.["keeladm/drift"] === "ignore";

/** Kubernetes itself deletes these in time. */
export function expires(manifest: Manifest): boolean {
  const { apiVersion, kind, type } = manifest;
  if (isSecret(manifest)) return type === "bootstrap.kubernetes.io/token";
  if (groupOf(apiVersion) === "batch")
    return typeof valueAt(manifest, ["spec", "ttlSecondsAfterFinished"]) === "number";
  return !isCustom(manifest) && ["Pod", "Event", "CertificateSigningRequest"].includes(kind);
}

/** What of a manifest the server stores as it is given. */
function comparable(manifest: Manifest): object {
  const { metadata, status: _status, ...fields } = manifest;
  const { [originAnnotation]: _origin, ...annotations } = metadata.annotations ?? {};
  const object = { ...fields, metadata: { labels: metadata.labels, annotations } };
  const { data, stringData } = manifest;
  if (!isSecret(manifest) || !isTree(stringData)) return object;
  const encoded = Object.entries(stringData).map(([key, text]) => [
    key,
    typeof text === "string" ? Buffer.from(text).toString("base64") : undefined,
  ]);
  return { ...object, stringData: undefined, data: { ...(isTree(data) && data), ...Object.fromEntries(encoded) } };
}

const controllers = /^kube-controller-manager$|^clusterrole-aggregation-controller$|autoscaler/;

/** `autoscaled` says that a HorizontalPodAutoscaler has the object as its target. */
export function compareObject({ manifest, manager }: Expected, live: Stored, autoscaled: boolean): Comparison {
  const entries = live.metadata.managedFields ?? [];
  const fieldsOf = (some: readonly ManagedFields[]): FieldSet[] => some.flatMap(({ fieldsV1 }) => fieldsV1 ?? []);
  // Manifests may set a field of a chart's object, and the two add-ons must not take turns at it.
  const isTrusted = (entry: ManagedFields): boolean =>
    isAppliedBy(entry, "keeladm") ||
    (manager === "helm" && entry.manager === "helm") ||
    controllers.test(entry.manager);
  const isExempt = (path: Path): boolean => {
    const [first, last] = [path[0], path.at(-1)];
    if (first === "spec" && last === "replicas" && path.length === 2) return autoscaled;
    if (first === "rules" && manifest.kind === "ClusterRole") return isTree(manifest.aggregationRule);
    // What injects a webhook's CA replaces a placeholder, and may close the webhook once it is served.
    if (first === "webhooks" && last === "failurePolicy") {
      const bundle = [...path.slice(0, -1), "clientConfig", "caBundle"];
      return valueAt(live, path) === "Fail" && valueAt(live, bundle) !== (valueAt(manifest, bundle) || undefined);
    }
    return last === "caBundle" && !isCustom(manifest) && first !== "data" && valueAt(live, path) !== undefined;
  };
  return findEdits(comparable(manifest), live, {
    managed: fieldsOf(entries),
    unedited: fieldsOf(entries.filter(isTrusted)),
    // Few definitions give their lists keys, and operators add to them all the same.
    isOpenList: (path) => isCustom(manifest) || entries.length === 0 || path.at(-1) === "imagePullSecrets",
    isExempt,
  });
}
