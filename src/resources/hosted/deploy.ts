// The objects of a hosted control plane, as far as writing them restarts nothing.
import { pathOf, type Manifest } from "../../clients/kube/objects.ts";
import { inHosting } from "../../engine/change.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import { shortList } from "../../short-list.ts";
import { madeAnnotation, nameIn } from "../../state/hosted/place.ts";
import { storeName } from "../../state/hosted/store.ts";
import { allFinished } from "../../wait.ts";
import { deleteOwnBackend } from "../exposure/backend.ts";
import { hostedResource, type HostedState } from "./hosted-state.ts";
import {
  describe,
  isInPlace,
  keepsUpkeep,
  liveOf,
  replicasOf,
  wantedObjects,
  type DesiredHosting,
  type LastingPart,
} from "./objects/wanted.ts";
import { pkiName } from "./pki/derive.ts";
import { withdrawRoutes } from "./routes.ts";

const createNamespace = inHosting("create-namespace", ({ api, place }) =>
  api.apply({
    apiVersion: "v1",
    kind: "Namespace",
    metadata: {
      name: place.namespace,
      labels: { "pod-security.kubernetes.io/enforce": "restricted" },
      annotations: { [madeAnnotation]: "true" },
    },
  }),
);

export const hostedNamespace: Resource = hostedResource("hosting", ({ hosting, place }) => ({
  changes: hosting.hasNamespace
    ? []
    : [createNamespace(undefined, undefined, { reason: `the hosting cluster has no namespace ${place.namespace}` })],
}));

/** A pod that starts before what it mounts waits longer than writing that takes, and few may bind a Role that is not there. */
const needsOthers = ({ kind }: Manifest): boolean =>
  ["StatefulSet", "Deployment", "CronJob", "RoleBinding"].includes(kind);

export async function applyAll({ api }: HostingCluster, objects: readonly Manifest[]): Promise<void> {
  await allFinished(objects.filter((object) => !needsOthers(object)).map((object) => api.apply(object)));
  for (const object of objects.filter(needsOthers)) await api.apply(object);
}

const writeObjects = inHosting<{ objects: readonly Manifest[]; uid: string }>(
  "write-objects",
  async (hosting, { objects, uid }) => {
    const { api, place } = hosting;
    // While the cluster was on hosts, it may have been exposed under the same name.
    for (const { metadata } of objects.filter(({ kind }) => kind === "Service"))
      await deleteOwnBackend(api, { namespace: place.namespace, service: metadata.name }, uid);
    await applyAll(hosting, objects);
  },
);

export const runsPods = (state: HostedState, object: Manifest): boolean => replicasOf(liveOf(state, object)) > 0;

/** A Deployment that runs is left to its rollout, and a claim as it is, since someone may have made it larger. */
export const hostedObjects = (desired: DesiredHosting, part: LastingPart): Resource =>
  hostedResource("hosting", (state) => {
    const isDue = (object: Manifest): boolean =>
      object.kind === "PersistentVolumeClaim"
        ? !liveOf(state, object)
        : !isInPlace(state, object) && !(object.kind === "Deployment" && runsPods(state, object));
    const objects = wantedObjects(state, desired, [part]).filter(isDue);
    if (objects.length === 0 || (part === "upkeep" && keepsUpkeep(state, desired))) return {};
    const subject = nameIn(state.place, part);
    const reason = `in ${state.place.namespace}, it writes ${shortList(objects.toReversed().map(describe))}`;
    return { changes: [writeObjects(undefined, { objects, uid: state.record.uid }, { subject, reason })] };
  });

const deleteObjects = inHosting<readonly Manifest[]>("delete-objects", async (hosting, objects, context) => {
  for (const object of objects) {
    if (object.kind === "Service") await withdrawRoutes(hosting, object.metadata.name, context);
    await hosting.api.delete(pathOf(object));
  }
});

/** It follows the rollouts, so that no pod needs these any more. Keys that were set aside stay. */
export const leftOverObjects = (desired: DesiredHosting): Resource =>
  hostedResource("hosting", (state) => {
    if (keepsUpkeep(state, desired)) return {};
    const { hosting, place } = state;
    const wanted = new Set(wantedObjects(state, desired).map(describe));
    const isKeys = ({ metadata: { name } }: Manifest): boolean =>
      name.startsWith(storeName(place)) || name === pkiName(place);
    const objects = hosting.objects.filter(
      (object) =>
        ["Secret", "ConfigMap", "Service"].includes(object.kind) && !wanted.has(describe(object)) && !isKeys(object),
    );
    const reason = `nothing uses ${shortList(objects.map(describe))} any more`;
    // It only follows from what has been agreed to, and so needs no place in a saved plan.
    return objects.length > 0 ? { changes: [deleteObjects(undefined, objects, { reason, waits: true })] } : {};
  });
