import { HttpError } from "../../clients/http.ts";
import type { Access } from "../../clients/kube/access.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { withConnection } from "../../clients/kube/connect.ts";
import type { Manifest } from "../../clients/kube/objects.ts";
import type { ChangeContext } from "../../engine/context.ts";
import { nodePaths } from "../../node/paths.ts";
import { printFile, type Probe } from "../../node/probes.ts";
import type { EdgeLink } from "../../node/records.ts";
import { familyOf } from "../../spec/cidr.ts";
import type { EdgePlace, OwnExposure } from "../../spec/cluster.ts";
import { resolvePath } from "../../spec/references.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import type { ExposureRecord } from "../../state/inventory.ts";
import { asProblem, type Problem } from "../../state/problem.ts";
import { decodeRecord } from "../../stored.ts";
import { backendChanges, readBackend, type Backend } from "./backend.ts";
import { checkExposure, type CheckedExposure } from "./routes/check.ts";
import { stepsToDeploy } from "./routes/deploy.ts";
import type { Run } from "./routes/exposure.ts";

/** What was seen in the cluster whose gateway `api.expose` names. */
export type ObservedEdge =
  | { readonly link: EdgeLink; readonly changes: readonly string[] }
  | { readonly problem: Problem; readonly silent: boolean };

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    readonly edge?: ObservedEdge;
  }
}

declare module "../../node/facts.ts" {
  interface Facts {
    readonly edgeLink?: EdgeLink | undefined;
    /** When its token for the edge cluster was issued, or 0. */
    readonly edgeTokenTime?: number;
  }
}

export const edgeProbe: Probe = {
  commands: {
    edgeLink: printFile(nodePaths.edgeLink),
    edgeTokenTime: `[[ -e ${nodePaths.edgeToken} ]] && stat -c %Y000 ${nodePaths.edgeToken}`,
  },
  parse: (text, label) => ({
    edgeLink: text("edgeLink")
      ? decodeRecord<EdgeLink>(text("edgeLink"), `${nodePaths.edgeLink} on ${label}`)
      : undefined,
    edgeTokenTime: Number(text("edgeTokenTime")),
  }),
};

const edgeName = "the edge cluster";

/** The edge cluster's kubeconfig may be named relative to `directory`. */
export interface InEdge<Place extends EdgePlace> {
  readonly place: Place;
  readonly directory: string;
}

export const runOf = ({ signal, emit }: ChangeContext): Run => ({ signal, report: emit, seconds: 120 });

export function withEdge<T>(
  { place: { kubeconfig, context }, directory }: InEdge<EdgePlace>,
  changeContext: ChangeContext,
  work: (client: KubeClient, run: Run, access: Access) => Promise<T>,
): Promise<T> {
  const run = runOf(changeContext);
  const options = { kubeconfig: resolvePath(kubeconfig, directory), context, signal: run.signal };
  return withConnection(options, (client, access) => work(client, run, access));
}

export function routeOf(expose: OwnExposure): CheckedExposure {
  const { via, hosts, namespace, service, gateway = "", gatewayNamespace, gatewayLabels: labels } = expose;
  if (via === "gateway-api") return checkExposure({ via, hosts, namespace, service, gateway });
  const gatewayLabels = Object.keys(labels).length > 0 ? labels : undefined;
  return checkExposure({ via, hosts, namespace, service, gatewayNamespace, gatewayLabels });
}

/** A virtual IP is always at a ready API server, so with one the control planes need no token for the edge. */
export function backendOf(state: ClusterState, { namespace, service }: EdgePlace): Backend {
  const { api, network } = state.cluster;
  const [virtualIp] = api.loadBalancer?.keepalived?.addresses ?? [];
  return {
    namespace,
    service,
    clusterUid: state.uid,
    family: familyOf(virtualIp ?? network.podCIDRs[0] ?? ""),
    addresses: virtualIp === undefined ? state.backends : [virtualIp],
    keptByAgents: virtualIp === undefined,
  };
}

export const hasMoved = (record: ExposureRecord | undefined, link: EdgeLink): record is ExposureRecord =>
  record !== undefined && (["server", "namespace", "service"] as const).some((key) => record[key] !== link[key]);

/** With the cluster's own API away, nothing can be decided about it. */
export async function observeEdge(state: ClusterState, context: ChangeContext): Promise<Partial<ClusterState>> {
  const { expose } = state.cluster.api;
  if (!expose || state.hosting || !(state.api ?? state.unfounded)) return {};
  const edge = await withEdge({ place: expose, directory: state.cluster.directory }, context, (client, run, access) =>
    readEdge(state, expose, client, { ...run, report: () => {} }, access),
  ).catch((error: unknown): ObservedEdge => {
    const problem = { host: edgeName, ...asProblem(error) };
    return { problem, silent: error instanceof HttpError && (error.status ?? 503) >= 500 };
  });
  return { edge };
}

async function readEdge(
  state: ClusterState,
  expose: OwnExposure,
  client: KubeClient,
  run: Run,
  { server, tlsServerName, ca, insecure }: Access,
): Promise<ObservedEdge> {
  const { namespace, service } = expose;
  const found = await readBackend(client, expose);
  const accountUid = found.find(({ kind }) => kind === "ServiceAccount")?.metadata.uid;
  const link = { server: server.href, tlsServerName, ca, insecure, namespace, service, accountUid };
  const { written, removed } = backendChanges(backendOf(state, expose), found);
  // The old route may still hold the names.
  const steps = hasMoved(state.api?.exposure, link) ? [] : await stepsToDeploy(client, [routeOf(expose)], run);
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
