import { writeFiles } from "../../clients/host/files.ts";
import { run } from "../../clients/host/run.ts";
import { dialFrom } from "../../clients/host/tunnel.ts";
import { asObstacle, using } from "../../clients/http.ts";
import { httpClientFor } from "../../clients/kube/access-client.ts";
import { pathOf } from "../../clients/kube/objects.ts";
import { inCluster, onHost } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import { KeeladmError, RefusedError } from "../../errors.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile, type EdgeLink } from "../../node/records.ts";
import { destroy } from "./routes/destroy.ts";
import type { EdgePlace, OwnExposure } from "../../spec/cluster.ts";
import { deleteExposureRecord, saveExposureRecord } from "../../state/inventory.ts";
import { waitUntilClear } from "../../wait.ts";
import { isOwnedBy, readBackend, type Backend } from "./backend.ts";
import { accessBy, requestToken, slicePath } from "./edge-token.ts";
import { routeOf, withEdge, type InEdge } from "./edge.ts";
import { deploy, waitUntilAccepted } from "./routes/deploy.ts";
import { waitUntilGone } from "./routes/destroy.ts";

export const exposeApi = inCluster<InEdge<OwnExposure> & { readonly server: string; readonly backend: Backend }>(
  "expose-api",
  async (input, context) => {
    const { place: expose, server, backend } = input;
    const { kubeconfig, namespace, service } = expose;
    const record = { kubeconfig, context: expose.context, server, namespace, service };
    const api = await context.controlPlane.api();
    // First, so that what a failed run has made can still be withdrawn.
    await saveExposureRecord(api, { ...record, accepted: false });
    await withEdge(input, context, async (client, steps) => {
      await deploy(client, routeOf(expose), steps, backend).catch(async (error: unknown) => {
        if (!(error instanceof RefusedError)) throw error;
        // Another has been quicker. With nothing of this cluster's in the edge, there is nothing to keep a record of.
        const found = await readBackend(client, expose);
        if (!found.some((object) => isOwnedBy(backend.clusterUid, object))) await deleteExposureRecord(api);
        throw error;
      });
      await waitUntilAccepted(client, routeOf(expose), steps);
    });
    await saveExposureRecord(api, { ...record, accepted: true });
  },
);

export interface Withdrawal extends InEdge<EdgePlace> {
  readonly clusterUid: string | undefined;
}

/** Removes all that leads to this cluster, and nothing that leads to another. */
function withdrawFromEdge(withdrawal: Withdrawal, context: ChangeContext): Promise<void> {
  const { place, clusterUid } = withdrawal;
  const { namespace, service } = place;
  return withEdge(withdrawal, context, async (client, run) => {
    const owned = (await readBackend(client, place)).filter((object) => isOwnedBy(clusterUid, object));
    if (owned.length === 0) return;
    await destroy(client, { namespace, service }, run);
    await waitUntilGone(client, { namespace, service }, run);
    for (const object of owned.toReversed()) await client.delete(pathOf(object));
  });
}

export const withdrawApi = inCluster<Withdrawal>("withdraw-api", async (withdrawal, context) => {
  await withdrawFromEdge(withdrawal, context).catch((cause: unknown) => {
    const hint = "If that edge cluster is gone for good, delete the ConfigMap kube-system/keeladm-exposure.";
    throw cause instanceof KeeladmError ? new KeeladmError(cause.message, { cause, hint }) : cause;
  });
  await deleteExposureRecord(await context.controlPlane.api());
});

/** It needs no API. `isInFile` is false for an exposure that only the cluster's record knows of. */
export const withdrawForGood = inCluster<Withdrawal & { readonly isInFile: boolean }>(
  "withdraw-api",
  (withdrawal, context) =>
    withdrawFromEdge(withdrawal, context).catch((cause: unknown) => {
      if (!(cause instanceof KeeladmError)) throw cause;
      const { namespace, service } = withdrawal.place;
      const text = `cannot withdraw ${namespace}/${service} from the edge cluster: ${cause.message}`;
      if (!withdrawal.isInFile) return context.emit({ type: "warning", text });
      throw new KeeladmError(text, {
        cause,
        hint: "To destroy the cluster all the same, take api.expose out of its file.",
      });
    }),
);

/** The token is tried from the host first, since an agent that cannot reach the edge would fail only in its own log. */
export const linkToEdge = onHost<InEdge<EdgePlace> & { readonly link: EdgeLink }>(
  "link-to-edge",
  async (host, input, context) => {
    const { link } = input;
    const token = await withEdge(input, context, (client) => requestToken(client, link));
    const http = httpClientFor(accessBy(link, token), (name, port) => dialFrom(host, name, port));
    const obstacle = (): Promise<string | undefined> =>
      http.text({ path: slicePath(link) }).then(() => undefined, asObstacle);
    const what = "the edge cluster to answer this control plane, as it must unless there is a virtual IP";
    await using(http, () => waitUntilClear(obstacle, { what, seconds: 10, signal: context.signal }));
    await writeFiles(host, [{ path: nodePaths.edgeToken, content: token }, recordFile("edgeLink", link)]);
  },
);

export const unlinkFromEdge = onHost("unlink-from-edge", async (host) => {
  await run(host, ["rm", "-f", nodePaths.edgeToken, nodePaths.edgeLink]);
});
