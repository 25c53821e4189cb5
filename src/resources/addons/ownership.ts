import type { Manifest } from "../../clients/kube/objects.ts";
import type { LiveObject } from "./objects.ts";

/** `made` or `found`. Manifests may well add to an object that was there before, and that one is never deleted. */
export const originAnnotation = "keeladm/origin";

export function withOrigin(manifest: Manifest, made: boolean): Manifest {
  const annotations = { ...manifest.metadata.annotations, [originAnnotation]: made ? "made" : "found" };
  return { ...manifest, metadata: { ...manifest.metadata, annotations } };
}

/** With the marks that Helm adds to a chart's objects, and by which it knows them for a release's. */
export function withRelease(manifest: Manifest, name: string, namespace: string): Manifest {
  const { labels, annotations } = manifest.metadata;
  const marks = {
    labels: { ...labels, "app.kubernetes.io/managed-by": "Helm" },
    annotations: { ...annotations, "meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace },
  };
  return { ...manifest, metadata: { ...manifest.metadata, ...marks } };
}

/** The release that Helm has marked an object with, as `NAMESPACE/NAME`. */
export function releaseOf({ metadata: { annotations = {} } }: Pick<LiveObject, "metadata">): string | undefined {
  const name = annotations["meta.helm.sh/release-name"];
  return name && `${annotations["meta.helm.sh/release-namespace"]}/${name}`;
}

/**
 * Whether an add-on's manifests made an object. `recordedSince` is when the record that lists it was created, if one
 * does. It decides for an object with no annotation, which is how those of a record's first version are.
 */
export function wasMade(live: Pick<LiveObject, "metadata">, recordedSince: string | undefined): boolean {
  const { annotations = {}, creationTimestamp = "", managedFields = [] } = live.metadata;
  const managers = managedFields.filter(({ subresource }) => !subresource).map(({ manager }) => manager);
  // The output of `helm template`, used as manifests, can have the annotation with no release behind it.
  if (releaseOf(live) && managers.includes("helm")) return false;
  if (annotations[originAnnotation]) return annotations[originAnnotation] === "made";
  if (recordedSince === undefined || creationTimestamp < recordedSince) return false;
  // One that was applied with nothing but its name has no manager.
  return managers.length === 0 || managers.includes("keeladm");
}
