import type { Manifest } from "../../clients/kube/objects.ts";
import type { LiveObject } from "./objects.ts";

/** `made` or `found`. Manifests may well add to an object that was there before, and that one is never deleted. */
export const originAnnotation = "keeladm/origin";

export function withOrigin(manifest: Manifest, made: boolean): Manifest {
  const annotations = { ...manifest.metadata.annotations, [originAnnotation]: made ? "made" : "found" };
  return { ...manifest, metadata: { ...manifest.metadata, annotations } };
}

/** The release that Helm has marked an object with, as `NAMESPACE/NAME`. */
export function releaseOf({ metadata: { annotations = {} } }: LiveObject): string | undefined {
  const name = annotations["meta.helm.sh/release-name"];
  return name && `${annotations["meta.helm.sh/release-namespace"]}/${name}`;
}

/**
 * Whether an add-on's manifests made an object. `recordedSince` is when the record that lists it was created, if one
 * does. It decides for an object with no annotation, which is how those of a record's first version are.
 */
export function wasMade(live: LiveObject, recordedSince: string | undefined): boolean {
  const { annotations = {}, creationTimestamp = "", managedFields = [] } = live.metadata;
  const managers = managedFields.filter(({ subresource }) => !subresource).map(({ manager }) => manager);
  // The output of `helm template`, used as manifests, can have the annotation with no release behind it.
  if (releaseOf(live) && managers.includes("helm")) return false;
  if (annotations[originAnnotation]) return annotations[originAnnotation] === "made";
  if (recordedSince === undefined || creationTimestamp < recordedSince) return false;
  // One that was applied with nothing but its name has no manager.
  return managers.length === 0 || managers.includes("keeladm");
}
