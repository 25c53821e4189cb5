import type { TextMap } from "../../../clients/kube/objects.ts";
import type { ExposedService } from "./exposure.ts";
import { isOfKind, kinds, nameOf, type RoutingObject } from "./kinds.ts";

/** An annotation, since the objects' labels are fixed; and not a field manager, so that printed objects carry it too. */
export const ownerAnnotation = "keeladm/exposes";

/** The owner of the PROXY listener, which serves every API server on its gateway. */
export const sharedOwner = "shared";

export const ownerFor = ({ namespace, service }: ExposedService): string => `${namespace}/${service}`;
export const ownerOf = (object: RoutingObject): string | undefined => object.metadata.annotations?.[ownerAnnotation];
export const markedFor = (owner: string): TextMap => ({ [ownerAnnotation]: owner });

/** A copy under another name has the annotation too, and is someone else's. Only the filter's name can vary. */
export function belongsTo(object: RoutingObject, exposed: ExposedService): boolean {
  const owner = ownerFor(exposed);
  return ownerOf(object) === owner && (nameOf(object) === owner || isOfKind(object, kinds.envoyFilter));
}

export function metadataFor(exposed: ExposedService): RoutingObject["metadata"] {
  return { name: exposed.service, namespace: exposed.namespace, annotations: markedFor(ownerFor(exposed)) };
}
