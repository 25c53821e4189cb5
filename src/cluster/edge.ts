import { HttpError } from "../clients/http.ts";
import type { Access } from "../clients/kube/access.ts";
import type { KubeClient } from "../clients/kube/client.ts";
import { withConnection } from "../clients/kube/connect.ts";
import { pathOf, type Manifest } from "../clients/kube/objects.ts";
import type { Session } from "../engine/session.ts";
import { KeeladmError, RefusedError } from "../errors.ts";
import type { EdgeLink } from "../node/records.ts";
import { backendChanges, isOwnedBy, readBackend, type Backend } from "../resources/exposure/backend.ts";
import { checkExposure, type CheckedExposure } from "../resources/exposure/routes/check.ts";
import { stepsToDeploy } from "../resources/exposure/routes/deploy.ts";
import { destroy, waitUntilGone } from "../resources/exposure/routes/destroy.ts";
import type { Run } from "../resources/exposure/routes/exposure.ts";
import { familyOf } from "../spec/cidr.ts";
import type { EdgePlace, OwnExposure } from "../spec/cluster.ts";
import { resolvePath } from "../spec/references.ts";
import { backendAddresses, type Situation } from "../state/cluster-state.ts";
import type { ExposureRecord } from "../state/inventory.ts";
import type { Problem } from "../state/problem.ts";

/** What was seen in the cluster whose gateway `api.expose` names. */
export type ObservedEdge =
  | { readonly link: EdgeLink; readonly changes: readonly string[] }
  | { readonly problem: Problem; readonly silent: boolean };

const edgeName = "the edge cluster";

export function withEdge<T>(
  session: Session,
  { kubeconfig, context }: EdgePlace,
  work: (client: KubeClient, run: Run, access: Access) => Promise<T>,
): Promise<T> {
  const { signal, cluster } = session;
  const run: Run = { signal, report: (event) => session.emit(event), seconds: 120 };
  const options = { kubeconfig: resolvePath(kubeconfig, cluster.directory), context, signal };
  return withConnection(options, (client, access) => work(client, run, access));
}

export function routeOf(expose: OwnExposure): CheckedExposure {
  const { via, hosts, namespace, service, gateway = "", gatewayNamespace, gatewayLabels: labels } = expose;
  if (via === "gateway-api") return checkExposure({ via, hosts, namespace, service, gateway });
  const gatewayLabels = Object.keys(labels).length > 0 ? labels : undefined;
  return checkExposure({ via, hosts, namespace, service, gatewayNamespace, gatewayLabels });
}

/** A virtual IP is always at a ready API server, so with one the control planes need no login to the edge. */
export function backendOf(situation: Situation, { namespace, service }: EdgePlace): Backend {
  const { api, network } = situation.cluster;
  const [virtualIp] = api.loadBalancer?.keepalived.addresses ?? [];
  return {
    namespace,
    service,
    clusterUid: situation.uid,
    family: familyOf(virtualIp ?? network.podCIDRs[0] ?? ""),
    addresses: virtualIp === undefined ? backendAddresses(situation) : [virtualIp],
    keptByAgents: virtualIp === undefined,
  };
}

export const hasMoved = (record: ExposureRecord | undefined, link: EdgeLink): record is ExposureRecord =>
  record !== undefined && (["server", "namespace", "service"] as const).some((key) => record[key] !== link[key]);

/** Adds the edge to what was observed. With the cluster's own API away, nothing can be decided about it. */
export async function lookAtEdge(session: Session, situation: Situation): Promise<Situation> {
  const { expose } = situation.cluster.api;
  if (!expose || !(situation.api ?? situation.unfounded)) return situation;
  const edge = await withEdge(session, expose, (client, run, access) =>
    observeEdge(situation, expose, client, { ...run, report: () => {} }, access),
  ).catch((error: unknown): ObservedEdge => {
    if (!(error instanceof KeeladmError)) throw error;
    const problem = { host: edgeName, message: error.message, hint: error.hint, unsafe: error instanceof RefusedError };
    return { problem, silent: error instanceof HttpError && (error.status ?? 503) >= 500 };
  });
  return { ...situation, edge };
}

async function observeEdge(
  situation: Situation,
  expose: OwnExposure,
  client: KubeClient,
  run: Run,
  { server, tlsServerName, ca, insecure }: Access,
): Promise<ObservedEdge> {
  const { namespace, service } = expose;
  const found = await readBackend(client, expose);
  const accountUid = found.find(({ kind }) => kind === "ServiceAccount")?.metadata.uid;
  const link = { server: server.href, tlsServerName, ca, insecure, namespace, service, accountUid };
  const { written, removed } = backendChanges(backendOf(situation, expose), found);
  // The old route may still hold the names.
  const steps = hasMoved(situation.api?.exposure, link) ? [] : await stepsToDeploy(client, routeOf(expose), run);
  const saying = (verb: string) => (object: Manifest) => `${verb} ${object.kind} ${object.metadata.name}`;
  const changes = [
    ...written.map(saying("writes")),
    ...steps.flatMap(({ change, object }) =>
      change === "unchanged" ? [] : saying(change === "deleted" ? "deletes" : "writes")(object),
    ),
    ...removed.map(saying("deletes")),
  ];
  return { link, changes };
}

/** Removes all that leads to this cluster, and nothing that leads to another. */
export function withdrawFromEdge(session: Session, place: EdgePlace, clusterUid: string | undefined): Promise<void> {
  const { namespace, service } = place;
  return withEdge(session, place, async (client, run) => {
    const owned = (await readBackend(client, place)).filter((object) => isOwnedBy(clusterUid, object));
    if (owned.length === 0) return;
    await destroy(client, { namespace, service }, run);
    await waitUntilGone(client, { namespace, service }, run);
    for (const object of owned.toReversed()) await client.delete(pathOf(object));
  });
}
