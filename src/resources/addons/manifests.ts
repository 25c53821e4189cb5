import { hasStatus, HttpError } from "../../clients/http.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import type { Manifest, ObjectName } from "../../clients/kube/objects.ts";
import { failingAs } from "../../errors.ts";
import { waitUntilClear } from "../../wait.ts";
import {
  describeObject,
  holdersFirst,
  isDefinition,
  isNamedBy,
  locate,
  nameOf,
  notServed,
  type LiveObject,
  type Located,
} from "./objects.ts";
import { withOrigin } from "./ownership.ts";

export const placed = (object: Manifest, { namespace }: Located): Manifest => ({
  ...object,
  metadata: { ...object.metadata, namespace },
});

/** `foreign` are those of the objects that exist, and that keeladm did not make. */
export async function applyManifests(
  api: KubeClient,
  objects: readonly Manifest[],
  foreign: readonly ObjectName[],
  signal: AbortSignal,
  followsDefinitions = false,
): Promise<void> {
  // A kind is served a moment after it has been defined.
  const seconds = followsDefinitions || objects.some(isDefinition) ? 30 : 0;
  for (const object of holdersFirst(objects)) {
    const name = nameOf(object);
    const made = !foreign.some((live) => isNamedBy(live, name));
    const applyOnceServed = async (): Promise<string | undefined> => {
      const located = await locate(api, object);
      if (!located) return notServed(object);
      await api.apply(withOrigin(placed(object, located), made), located.path);
      return undefined;
    };
    await waitUntilClear(applyOnceServed, { what: "its kind", seconds, signal }).catch(failingAs(describeObject(name)));
  }
}

/** Those of `foreign` in which applying `objects` would replace a value that someone else has set. */
export async function overwrittenBy(
  api: KubeClient,
  objects: readonly Manifest[],
  foreign: readonly LiveObject[],
): Promise<LiveObject[]> {
  const overwritten = new Set<LiveObject>();
  for (const object of objects) {
    const live = foreign.find((each) => isNamedBy(each, nameOf(object)));
    const located = live && (await locate(api, object));
    if (!live || !located) continue;
    const path = `${located.path}?fieldManager=keeladm&dryRun=All`;
    await api
      .send({ method: "PATCH", path, body: placed(object, located), contentType: "application/apply-patch+yaml" })
      .catch((error: unknown) => {
        if (hasStatus(error, 409)) overwritten.add(live);
        // Conflicts are looked for first, so any other refusal means that there is none.
        else if (!(error instanceof HttpError) || error.status === undefined) throw error;
      });
  }
  return [...overwritten];
}
