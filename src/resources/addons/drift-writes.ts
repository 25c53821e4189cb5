import { posix } from "node:path";
import { createPatch } from "rfc6902";
import type { KubeClient } from "../../clients/kube/client.ts";
import type { Expected, Stored } from "./drift-rules.ts";
import { handedOver } from "./managed-fields.ts";
import { placed } from "./manifests.ts";
import type { Located } from "./objects.ts";
import { originAnnotation, wasMade, withOrigin } from "./ownership.ts";

/** Holds the fields of a repair until they are handed over. */
const repairManager = "keeladm-repair";

const query = (manager: string, dryRun: boolean): string => `?fieldManager=${manager}${dryRun ? "&dryRun=All" : ""}`;

/** Makes a deleted object in the way that it was first made, so that its fields have the same manager. */
export async function recreate(
  api: KubeClient,
  { manifest, manager, serverSide }: Expected,
  located: Located,
  { dryRun }: { readonly dryRun: boolean },
): Promise<void> {
  const body = placed(manager === "keeladm" ? withOrigin(manifest, true) : manifest, located);
  const path = `${serverSide ? located.path : posix.dirname(located.path)}${query(manager, dryRun)}`;
  await api.send({
    path,
    body,
    ...(serverSide ? { method: "PATCH", contentType: "application/apply-patch+yaml" } : { method: "POST" }),
  });
}

const sendPatch = (api: KubeClient, path: string, body: readonly object[]): Promise<Stored> =>
  api.send({ method: "PATCH", path, body, contentType: "application/json-patch+json" });

/** What the server and its webhooks would make of `restored`. */
export const rehearse = (api: KubeClient, { path }: Located, live: Stored, restored: Stored): Promise<Stored> =>
  sendPatch(api, `${path}${query(repairManager, true)}`, createPatch(live, restored));

/**
 * Fails with 409 if the object has changed since it was read. It is a patch, since a server-side apply would also undo
 * what controllers have filled in, and is refused for charts that repeat a variable or have an unknown field.
 */
export async function restore(
  api: KubeClient,
  { manager, serverSide }: Expected,
  { path }: Located,
  live: Stored,
  restored: Stored,
): Promise<void> {
  // Once keeladm is among its managers, an object that someone else has made again would pass for keeladm's.
  const isFound = manager === "keeladm" && !live.metadata.annotations?.[originAnnotation] && !wasMade(live, "");
  await sendPatch(api, `${path}${query(serverSide ? repairManager : manager, false)}`, [
    ...createPatch(live, isFound ? withOrigin(restored, false) : restored),
    { op: "replace", path: "/metadata/resourceVersion", value: live.metadata.resourceVersion },
  ]);
  if (!serverSide) return;
  // A later apply can change and drop only the fields that it holds alone.
  await api.update<Stored>(path, ({ metadata }) => ({
    metadata: { managedFields: handedOver(metadata.managedFields ?? [], repairManager, manager) },
  }));
}
