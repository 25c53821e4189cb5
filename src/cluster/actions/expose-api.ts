import { writeFiles } from "../../clients/host/files.ts";
import { run } from "../../clients/host/run.ts";
import { dialFrom } from "../../clients/host/tunnel.ts";
import { asObstacle, using } from "../../clients/http.ts";
import { httpClientFor } from "../../clients/kube/access-client.ts";
import { KeeladmError, RefusedError } from "../../errors.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile, type EdgeLink } from "../../node/records.ts";
import { isOwnedBy, readBackend } from "../../resources/exposure/backend.ts";
import { accessBy, requestToken, slicePath } from "../../resources/exposure/edge-login.ts";
import { deploy, waitUntilAccepted } from "../../resources/exposure/routes/deploy.ts";
import type { OwnExposure } from "../../spec/cluster.ts";
import { deleteExposureRecord, saveExposureRecord } from "../../state/inventory.ts";
import { waitUntilClear } from "../../wait.ts";
import { backendOf, routeOf, withdrawFromEdge, withEdge } from "../edge.ts";
import { apiOf, targetOf, type ActionContext } from "./context.ts";

function exposureOf({ situation: { cluster, edge }, action }: ActionContext): [OwnExposure, EdgeLink] {
  if (cluster.api.expose && edge && "link" in edge) return [cluster.api.expose, edge.link];
  throw new Error(`${action.kind} was planned for an edge cluster that was not observed`);
}

export async function exposeApi(context: ActionContext): Promise<void> {
  const [expose, { server, namespace, service }] = exposureOf(context);
  const record = { kubeconfig: expose.kubeconfig, context: expose.context, server, namespace, service };
  const api = await apiOf(context);
  // First, so that what a failed run has made can still be withdrawn.
  await saveExposureRecord(api, { ...record, accepted: false });
  await withEdge(context.session, expose, async (client, steps) => {
    const backend = backendOf(context.situation, expose);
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
}

export async function withdrawApi(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  if (situation.api?.exposure) {
    await withdrawFromEdge(session, situation.api.exposure, situation.uid).catch((cause: unknown) => {
      const hint = "If that edge cluster is gone for good, delete the ConfigMap kube-system/keeladm-exposure.";
      throw cause instanceof KeeladmError ? new KeeladmError(cause.message, { cause, hint }) : cause;
    });
  }
  await deleteExposureRecord(await apiOf(context));
}

/** The login is tried from the host first, since an agent that cannot reach the edge would fail only in its own log. */
export async function linkToEdge(context: ActionContext): Promise<void> {
  const [expose, link] = exposureOf(context);
  const { host } = await targetOf(context);
  const token = await withEdge(context.session, expose, (client) => requestToken(client, link));
  const http = httpClientFor(accessBy(link, token), (name, port) => dialFrom(host, name, port));
  const obstacle = (): Promise<string | undefined> =>
    http.text({ path: slicePath(link) }).then(() => undefined, asObstacle);
  const what = "the edge cluster to answer this control plane, as it must unless there is a virtual IP";
  await using(http, () => waitUntilClear(obstacle, { what, seconds: 10, signal: context.session.signal }));
  await writeFiles(host, [{ path: nodePaths.edgeToken, content: token }, recordFile("edgeLink", link)]);
}

export async function unlinkFromEdge(context: ActionContext): Promise<void> {
  await run((await targetOf(context)).host, ["rm", "-f", nodePaths.edgeToken, nodePaths.edgeLink]);
}
