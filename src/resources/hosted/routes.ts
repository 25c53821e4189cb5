// The gateway's two routes to a hosted control plane: one for people, and one for its nodes.
import { isDeepStrictEqual } from "node:util";
import { inHosting } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import { tunnelNameOf, type Gateway } from "../../kubeadm/hosted/gateway.ts";
import { changeRecord } from "../../state/hosted/store.ts";
import { isReady } from "../../state/observed.ts";
import { asProblem, type Problem } from "../../state/problem.ts";
import { selfJoinedNodes } from "../../state/self-joined.ts";
import { allFinished } from "../../wait.ts";
import { routeOf, runOf } from "../exposure/edge.ts";
import type { CheckedExposure } from "../exposure/routes/check.ts";
import { deploy, stepsToDeploy, waitUntilAccepted } from "../exposure/routes/deploy.ts";
import { destroy } from "../exposure/routes/destroy.ts";
import { hostedResource, type HostedState } from "./hosted-state.ts";
import { tunnelService } from "./objects/network.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** Whether a hosted control plane's routes differ from what is wanted, or why they cannot be written. */
    readonly routesDiffer?: boolean | Problem;
  }
}

declare module "../../state/hosted/store.ts" {
  interface HostedRecord {
    /** The way to it, once the gateway has accepted its routes. */
    readonly gateway?: Gateway | undefined;
  }
}

const routesOf = ({ expose, place, gateway }: HostedState): CheckedExposure[] => [
  routeOf(expose),
  routeOf({ ...expose, service: tunnelService(place), hosts: [tunnelNameOf(gateway)] }),
];

export async function withdrawRoutes(
  { api, place }: HostingCluster,
  service: string,
  context: ChangeContext,
): Promise<void> {
  await destroy(api, { namespace: place.namespace, service }, runOf(context));
}

const exposeApi = inHosting<{ routes: readonly CheckedExposure[]; gateway: Gateway }>(
  "expose-api",
  async ({ api, place }, { routes, gateway }, context) => {
    for (const route of routes) await deploy(api, route, runOf(context));
    await allFinished(routes.map((route) => waitUntilAccepted(api, route, runOf(context))));
    await changeRecord(api, place, () => ({ gateway }));
  },
);

async function observeRoutes(
  state: HostedState,
  { api }: HostingCluster,
  context: ChangeContext,
): Promise<boolean | Problem> {
  const run = { ...runOf(context), report: () => {} };
  try {
    return (await stepsToDeploy(api, routesOf(state), run)).some(({ change }) => change !== "unchanged");
  } catch (error) {
    return { host: "the hosting cluster", ...asProblem(error) };
  }
}

/** It comes early, so that a gateway which is missing is named before anything is made. */
export const routeChecks: Resource = hostedResource(
  "exposure",
  (state) => {
    const { routesDiffer, record, gateway } = state;
    const cutOff = selfJoinedNodes(state).filter(({ kube }) => isReady(kube));
    if (typeof routesDiffer === "object") return { problems: [routesDiffer] };
    if (!record.gateway || isDeepStrictEqual(record.gateway, gateway) || cutOff.length === 0) return {};
    const { serverName, host, port } = record.gateway;
    const message = `nodes that have joined by themselves reach the API as ${serverName} at ${host} port ${port}, and would be cut off`;
    return {
      problems: [
        { message, hint: "Keep api.endpoint, and keep that name the first of api.expose.hosts.", unsafe: true },
      ],
    };
  },
  async (state, hosting, context) => ({ routesDiffer: await observeRoutes(state, hosting, context) }),
);

export const hostedRoutes: Resource = hostedResource("exposure", (state) => {
  const { routesDiffer, record, gateway, expose } = state;
  if (!routesDiffer && isDeepStrictEqual(record.gateway, gateway)) return {};
  const reason = `the gateway routes ${[...expose.hosts, tunnelNameOf(gateway)].join(", ")} to it`;
  return { changes: [exposeApi(undefined, { routes: routesOf(state), gateway }, { reason })] };
});
