import { pathOf } from "../../clients/kube/objects.ts";
import { inHosting } from "../../engine/change.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import { listHosted } from "../../state/hosted/hosting.ts";
import { hostedKinds, hostedLabel, nameIn, type HostedKind } from "../../state/hosted/place.ts";
import { waitUntilClear } from "../../wait.ts";
import { contentsOfNamespace } from "../addons/contents.ts";
import { hostedResource } from "./hosted-state.ts";
import { describe } from "./objects/wanted.ts";
import { withdrawRoutes } from "./routes.ts";

const deleteControlPlane = inHosting("delete-control-plane", async (hosting, _, context) => {
  const { api, place } = hosting;
  // The Services say whose the routes are, so these go first.
  for (const { metadata } of await listHosted(api, place, "Service"))
    await withdrawRoutes(hosting, metadata.name, context);
  for (const kind of Object.keys(hostedKinds) as HostedKind[]) {
    const left = async (): Promise<string | undefined> => {
      const objects = await listHosted(api, place, kind);
      // Nothing is served any more, so no pod needs time to finish.
      for (const object of objects)
        await api.delete(`${pathOf(object)}?propagationPolicy=Background&gracePeriodSeconds=1`);
      return objects[0] && `${describe(objects[0])} is still there`;
    };
    await waitUntilClear(left, { ...context.timeout, what: "the control plane's objects to go" });
  }
});

export const deletedControlPlane: Resource = hostedResource("control-plane", ({ hosting }) => {
  const destroys = hosting.objects
    .filter(({ kind }) => kind === "PersistentVolumeClaim")
    .map(({ metadata }) => `the claim ${metadata.name}`);
  const description = { reason: "the cluster is being destroyed", removes: true, large: true, destroys, once: true };
  return {
    changes:
      hosting.objects.length + hosting.pods.length > 0 ? [deleteControlPlane(undefined, undefined, description)] : [],
  };
});

/** Whether all that is left in it is this run's lock, or is about to be collected. */
async function isSpare({ api, place }: HostingCluster): Promise<boolean> {
  const { objects, unread } = await contentsOfNamespace(api, place.namespace);
  const isKept = ({ kind, name, metadata }: (typeof objects)[number]): boolean =>
    metadata.labels?.[hostedLabel] !== place.cluster && !(kind === "Lease" && name === nameIn(place, "lock"));
  return unread.length === 0 && !objects.some(isKept);
}

/** It waits, since a cluster of the same name could not be made until the namespace has gone. */
const deleteNamespace = inHosting("delete-namespace", async (hosting, _, { timeout }) => {
  if (!(await isSpare(hosting))) return;
  const [{ api, place }, path] = [hosting, `/api/v1/namespaces/${hosting.place.namespace}`];
  await hosting.releaseLock();
  await api.delete(path);
  const left = async (): Promise<string | undefined> => ((await api.get(path)) ? "it is terminating" : undefined);
  await waitUntilClear(left, { ...timeout, what: `the namespace ${place.namespace} to go` });
});

/** It comes last, since the lock goes with it. */
export const deletedNamespace: Resource = hostedResource("hosting", ({ hosting, place }) => {
  const reason = `${place.namespace} goes too, unless something else is in it`;
  return {
    changes: hosting.hasMadeNamespace
      ? [deleteNamespace(undefined, undefined, { reason, removes: true, once: true })]
      : [],
  };
});
