import { hasStatus } from "../clients/http.ts";
import type { KubeClient } from "../clients/kube/client.ts";
import type { KubeObject } from "../clients/kube/objects.ts";
import { KeeladmError } from "../errors.ts";
import { checkLabelName } from "./check-names.ts";
import { encodeClock, rateOf, readClock, realClock } from "./clock.ts";
import { deploymentPath, namespacesPath, optInLabel, registrationPath } from "./names.ts";
import { clockOfNamespace } from "./plugin.ts";
import { podClocks, type PodClock } from "./pods.ts";
import type { Deployment } from "./readiness.ts";
import type { Registration } from "./registration.ts";

export interface NamespaceClock {
  readonly namespace: string;
  /** What its clock shows, in RFC 3339. Null, like the next two, if it has no fake clock. */
  readonly time: string | null;
  readonly offsetSeconds: number | null;
  readonly rate: number | null;
  /**
   * `behind` follows the namespace and has missed a change. `missing` began without a fake clock.
   * `own` has a time in its annotation.
   */
  readonly pods: readonly {
    readonly name: string;
    readonly clock: "namespace" | "behind" | "own" | "excluded" | "missing";
  }[];
}

export interface FakeTimeStatus {
  /** Whether the webhook is registered. Null, like the next, if the user may not see that. */
  readonly installed: boolean | null;
  readonly readyReplicas: number | null;
  readonly namespaces: readonly NamespaceClock[];
}

export async function readNamespace(client: KubeClient, name: string): Promise<KubeObject> {
  checkLabelName(name, "a namespace");
  const namespace = await client.get<KubeObject>(`${namespacesPath}/${name}`);
  if (!namespace) throw new KeeladmError(`there is no namespace ${name}`);
  return namespace;
}

/** Someone with permissions in one namespace can still use its clock. */
function nullIfForbidden(error: unknown): null {
  if (hasStatus(error, 403)) return null;
  throw error;
}

export const readRegistration = (client: KubeClient): Promise<Registration | null | undefined> =>
  client.get<Registration>(registrationPath).catch(nullIfForbidden);

export const namespacesWithClocks = async (client: KubeClient): Promise<KubeObject[]> =>
  (await client.list(namespacesPath, (namespace: KubeObject) => namespace, { labelSelector: optInLabel })).items;

export function describeNamespace(namespace: KubeObject, pods: readonly PodClock[], now: number): NamespaceClock {
  const clock = clockOfNamespace(namespace);
  const record = encodeClock(clock ?? realClock);
  // A fast clock stops where 63 bits of nanoseconds end.
  const fake = clock && Math.min(readClock(clock, now), 2 ** 63 / 1e6);
  return {
    namespace: namespace.metadata.name,
    time: fake === undefined ? null : new Date(fake).toISOString(),
    offsetSeconds: fake === undefined ? null : (fake - now) / 1000,
    rate: clock ? rateOf(clock) : null,
    pods: pods.map((pod) => ({
      name: pod.name,
      clock: pod.clock === "namespace" && pod.record !== record ? "behind" : pod.clock,
    })),
  };
}

/** Of one namespace, or of all that have a clock. */
export async function readStatus(client: KubeClient, name?: string): Promise<FakeTimeStatus> {
  const found = name === undefined ? await namespacesWithClocks(client) : [await readNamespace(client, name)];
  const registered = await readRegistration(client);
  const deployment = await client.get<Deployment>(deploymentPath).catch(nullIfForbidden);
  const namespaces: NamespaceClock[] = [];
  for (const namespace of found)
    namespaces.push(describeNamespace(namespace, await podClocks(client, namespace.metadata.name), Date.now()));
  return {
    installed: registered === null ? null : registered !== undefined,
    readyReplicas: deployment === null ? null : (deployment?.status.readyReplicas ?? 0),
    namespaces,
  };
}
