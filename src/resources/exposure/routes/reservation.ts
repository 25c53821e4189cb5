import { randomBytes } from "node:crypto";
import { hasStatus } from "../../../clients/http.ts";
import type { KubeClient } from "../../../clients/kube/client.ts";
import { pathOf } from "../../../clients/kube/objects.ts";
import { KeeladmError } from "../../../errors.ts";
import { decodeRecord, encodeRecordOnOneLine } from "../../../stored.ts";
import { waitUntilClear } from "../../../wait.ts";
import type { CheckedExposure } from "./check.ts";
import { servicePort, type ExposedService, type Run, type Via } from "./exposure.ts";
import { intersection } from "./hosts.ts";
import { collectionOf, describe, kinds, type Kind, type RoutingObject } from "./kinds.ts";
import { ownerFor } from "./ownership.ts";
import { RenewedObject } from "./renewed-object.ts";
import { servedVersion } from "./survey.ts";

// The API server has no transaction that spans the check of a name and the write of a route. So a run first puts down
// a reservation, and goes on only once it has listed all of them and seen no rival's. Of two runs, at least one sees the
// other. A Lease would need a namespace that all tenants may write to. A reservation is of a kind that the run writes
// anyway, lies in its own namespace, and routes nothing.

interface Terms {
  readonly owner: string;
  readonly hosts: readonly string[];
  readonly proxyClusterIP?: string | undefined;
  /** It lapses when it has not been renewed for this long. */
  readonly seconds: number;
}

const label = "keeladm/reservation";
const longestSeconds = 20;
const nowhere = "reservation.invalid";

const carriers: Readonly<Record<Via, { kind: Kind; spec: (service: string) => object }>> = {
  istio: { kind: kinds.destinationRule, spec: () => ({ host: nowhere, exportTo: ["."] }) },
  "gateway-api": {
    kind: kinds.tlsRoute,
    spec: (name) => ({ hostnames: [nowhere], rules: [{ backendRefs: [{ name, port: servicePort }] }] }),
  },
};

const termsOf = (object: RoutingObject): Terms =>
  decodeRecord<Terms>(object.metadata.annotations?.[label] ?? "", describe(object));

const areRivals = (a: Terms, b: Terms): boolean =>
  a.owner === b.owner ||
  (a.proxyClusterIP !== undefined && a.proxyClusterIP === b.proxyClusterIP) ||
  a.hosts.some((host) => b.hosts.some((other) => intersection(host, other) !== undefined));

/** Returns a function that lists the rivals' reservations, and clears those that it has watched lapse. */
function watchRivals(
  client: KubeClient,
  collection: string,
  ours: Terms,
  ownName = "",
): () => Promise<RoutingObject[]> {
  // By this machine's own clock, so that it does not matter how the others' are set.
  const firstSeen = new Map<string, number>();
  return async () => {
    const asked = performance.now();
    const { items } = await client.list(collection, (item: RoutingObject) => item, { labelSelector: label });
    const standing: RoutingObject[] = [];
    for (const object of items.filter(({ metadata }) => metadata.name !== ownName)) {
      const theirs = termsOf(object);
      if (!areRivals(ours, theirs)) continue;
      const version = `${object.metadata.uid} ${object.metadata.resourceVersion}`;
      const since = firstSeen.get(version) ?? performance.now();
      firstSeen.set(version, since);
      const hasLapsed = asked - since > Math.min(theirs.seconds, longestSeconds) * 1000;
      if (!hasLapsed || !(await clearLapsed(client, object))) standing.push(object);
    }
    return standing;
  };
}

/** False if it was renewed after all. One in a namespace that is closed to this run is passed over. */
async function clearLapsed(client: KubeClient, object: RoutingObject): Promise<boolean> {
  const { uid, resourceVersion } = object.metadata;
  try {
    await client.send({ method: "DELETE", path: pathOf(object), body: { preconditions: { uid, resourceVersion } } });
    return true;
  } catch (error) {
    if (!hasStatus(error, 403, 404, 409)) throw error;
    return !hasStatus(error, 409);
  }
}

function waitForRivals(obstacle: () => Promise<RoutingObject | undefined>, run: Run): Promise<void> {
  let noted = false;
  const described = async (): Promise<string | undefined> => {
    const rival = await obstacle();
    if (!rival) return undefined;
    const text = `another run, for ${termsOf(rival).owner}, holds ${describe(rival)}`;
    if (!noted) run.report({ type: "note", text: `waiting, since ${text}` });
    noted = true;
    return text;
  };
  return waitUntilClear(described, { what: "its turn", seconds: 6 * longestSeconds, signal: run.signal });
}

/**
 * Runs `work` while no other run may write for the same Service, hosts or proxy cluster IP. It must check the names
 * anew, and call `requireHeld` before each write.
 */
export async function withReservation<T>(
  client: KubeClient,
  exposure: CheckedExposure,
  run: Run,
  work: (requireHeld: () => void) => Promise<T>,
): Promise<T> {
  const { via, hosts, namespace, service } = exposure;
  const { kind, spec } = carriers[via];
  const apiVersion = await servedVersion(client, kind);
  if (!apiVersion) throw new KeeladmError(`the cluster does not serve ${kind.kind} in ${kind.group}`);
  const seconds = run.reservationSeconds ?? longestSeconds;
  const proxyClusterIP = exposure.via === "istio" ? exposure.proxyClusterIP : undefined;
  const terms: Terms = { owner: ownerFor(exposure), hosts, proxyClusterIP, seconds };
  const name = `keeladm-reservation-${randomBytes(8).toString("hex")}`;
  const metadata = { name, namespace, labels: { [label]: "" }, annotations: { [label]: encodeRecordOnOneLine(terms) } };
  const ours = new RenewedObject(client, { apiVersion, kind: kind.kind, metadata, spec: spec(service) }, seconds);
  const rivals = watchRivals(client, collectionOf(apiVersion, kind), terms, name);

  // Of two that see each other, the one with the later name steps back until the other is done.
  let ahead: RoutingObject | undefined;
  const obstacle = async (): Promise<RoutingObject | undefined> => {
    if (!ahead && !ours.isPlaced) await ours.place();
    const standing = await rivals();
    ahead = standing.find((rival) => rival.metadata.name < name);
    if (ahead) await ours.withdraw();
    return ahead ?? (ours.isPlaced ? standing[0] : obstacle());
  };
  const requireHeld = (): void => {
    if (ours.holds) return;
    throw new KeeladmError("this run's reservation of its hosts has lapsed", { hint: "Run the command again." });
  };
  try {
    await waitForRivals(obstacle, run);
    return await work(requireHeld);
  } finally {
    // It lapses by itself.
    await ours.withdraw().catch(() => {});
  }
}

/** Waits for other runs for this Service, and clears what a killed one has left. */
export async function outlastReservations(
  client: KubeClient,
  exposed: ExposedService & { readonly via?: Via | undefined },
  run: Run,
): Promise<void> {
  for (const { kind } of exposed.via ? [carriers[exposed.via]] : Object.values(carriers)) {
    const apiVersion = await servedVersion(client, kind);
    if (!apiVersion) continue;
    const terms = { owner: ownerFor(exposed), hosts: [], seconds: 0 };
    const rivals = watchRivals(client, collectionOf(apiVersion, kind), terms);
    await waitForRivals(async () => (await rivals())[0], run);
  }
}
