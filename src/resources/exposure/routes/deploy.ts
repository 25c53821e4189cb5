import { hasStatus } from "../../../clients/http.ts";
import type { KubeClient } from "../../../clients/kube/client.ts";
import { pathOf, type KubeObject } from "../../../clients/kube/objects.ts";
import { KeeladmError } from "../../../errors.ts";
import { allFinished, waitUntilClear } from "../../../wait.ts";
import { writeBackend, type Backend } from "../backend.ts";
import { carryOut } from "./carry-out.ts";
import type { CheckedExposure } from "./check.ts";
import { servicePort, type ExposeResult, type Run } from "./exposure.ts";
import { objectionTo } from "./gateway-api/acceptance.ts";
import { tlsRoute, type Route } from "./gateway-api/route.ts";
import { describe, kinds } from "./kinds.ts";
import { ownerFor } from "./ownership.ts";
import { planDeploy, type Step } from "./plan.ts";
import { outlastReservations, withReservation } from "./reservation.ts";
import { servedVersion, survey } from "./survey.ts";

/** What `deploy` would do for each of some routes that go the same way. It only reads. */
export async function stepsToDeploy(
  client: KubeClient,
  exposures: readonly CheckedExposure[],
  run: Run,
): Promise<Step[]> {
  const found = await survey(client, { via: exposures[0]?.via, toWrite: true }, run.report);
  const complete = await allFinished(exposures.map((exposure) => withNamespaceUID(client, exposure)));
  return complete.flatMap((exposure) => planDeploy(found, exposure));
}

/** With `backend`, the route's Service is written too, and only once the route is sure to be allowed. */
export async function deploy(
  client: KubeClient,
  exposure: CheckedExposure,
  run: Run,
  backend?: Backend,
): Promise<ExposeResult> {
  const steps = await stepsToDeploy(client, [exposure], run);
  // What there was to warn of has been said.
  const replan = (): Promise<Step[]> => stepsToDeploy(client, [exposure], { ...run, report: () => {} });
  let result: ExposeResult;
  if (!backend && steps.every(({ change }) => change === "unchanged")) {
    await outlastReservations(client, exposure, run);
    result = await carryOut(client, async () => steps);
  } else {
    result = await withReservation(client, exposure, run, async (requireHeld) => {
      if (backend) {
        await replan();
        requireHeld();
        await writeBackend(client, backend);
      }
      return carryOut(client, replan, requireHeld);
    });
  }
  const doubt = await doubtAboutService(client, exposure);
  if (doubt) run.report({ type: "warning", text: `${doubt}, so the route leads nowhere yet` });
  return result;
}

/** A controller can say no for a moment, while it has seen the route and not yet its Gateway. */
const rejectionStandsMs = 3000;

/** Istio's objects have no status to wait for. */
export async function waitUntilAccepted(client: KubeClient, exposure: CheckedExposure, run: Run): Promise<void> {
  if (exposure.via === "istio") return;
  const wanted = tlsRoute(exposure, await servedVersion(client, kinds.tlsRoute));
  const hint = "The route stays in place, and starts to work once the cause is repaired.";
  let rejectedSince: number | undefined;
  const obstacle = async (): Promise<string | undefined> => {
    const route = await client.get<Route>(pathOf(wanted));
    if (!route) throw new KeeladmError(`there is no ${describe(wanted)}`);
    const objection = objectionTo(route);
    rejectedSince = objection?.rejected ? (rejectedSince ?? performance.now()) : undefined;
    if (rejectedSince !== undefined && performance.now() - rejectedSince > rejectionStandsMs)
      throw new KeeladmError(`${describe(route)} was not accepted: ${objection?.text}`, { hint });
    return objection?.text;
  };
  if ((await obstacle()) === undefined) return;
  const what = `${describe(wanted)} to be accepted`;
  run.report({ type: "note", text: `waiting for ${what}` });
  await waitUntilClear(obstacle, { ...run, what });
}

async function withNamespaceUID(client: KubeClient, exposure: CheckedExposure): Promise<CheckedExposure> {
  if (exposure.via !== "istio" || exposure.proxyClusterIP === undefined || exposure.namespaceUID) return exposure;
  const { metadata } = await client.send<KubeObject>({ path: `/api/v1/namespaces/${exposure.namespace}` });
  return { ...exposure, namespaceUID: metadata.uid };
}

/** Not an error, since the Service may come after its route; and the user need not have the right to read it. */
async function doubtAboutService(client: KubeClient, exposure: CheckedExposure): Promise<string | undefined> {
  try {
    const service = await client.get<{ spec: { ports?: { port: number }[] } }>(
      `/api/v1/namespaces/${exposure.namespace}/services/${exposure.service}`,
    );
    if (!service) return `there is no Service ${ownerFor(exposure)}`;
    const hasPort = service.spec.ports?.some(({ port }) => port === servicePort);
    return hasPort ? undefined : `Service ${ownerFor(exposure)} has no port ${servicePort}`;
  } catch (error) {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
}
