import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { hasStatus, unlessNotFound } from "../clients/http.ts";
import type { KubeClient } from "../clients/kube/client.ts";
import type { KubeObject } from "../clients/kube/objects.ts";
import { KeeladmError, RefusedError } from "../errors.ts";
import { shortList } from "../short-list.ts";
import { allFinished } from "../wait.ts";
import { advanceClock, encodeClock, realClock, startClock } from "./clock.ts";
import { annotations, appName, namespacesPath, optInLabel, systemNamespaces } from "./names.ts";
import { clockOfNamespace } from "./plugin.ts";
import { podClocks, type PodClock } from "./pods.ts";
import { restartOwners } from "./restart.ts";
import { describeNamespace, readNamespace, readRegistration, type NamespaceClock } from "./status.ts";
import { parseOffset, parseTime } from "./time-value.ts";

export interface ClockChange extends NamespaceClock {
  /** The workloads that were rolled, as `deployment/web`. */
  readonly restarted: readonly string[];
  readonly warnings: readonly string[];
}

export interface ChangeOptions {
  /** Rolls the Deployments, StatefulSets and DaemonSets whose pods began without a fake clock. */
  readonly restart?: boolean | undefined;
}

const clockFields = (record: string | null): { metadata: object } => ({
  metadata: { labels: { [optInLabel]: record && "on" }, annotations: { [annotations.clock]: record } },
});

export async function setClock(
  client: KubeClient,
  name: string,
  time: string,
  options: ChangeOptions,
  signal: AbortSignal,
): Promise<ClockChange> {
  const value = parseTime(time);
  await readNamespace(client, name);
  const registered = await readRegistration(client);
  const webhookNamespace = registered?.webhooks?.[0]?.clientConfig.service?.namespace;
  if ([...systemNamespaces, appName, webhookNamespace].includes(name)) {
    throw new RefusedError(
      `namespace ${name} cannot have a fake clock, since its pods must start without the webhook`,
      {
        hint: `Annotate single pods there with ${annotations.time}.`,
      },
    );
  }
  await client.patch(`${namespacesPath}/${name}`, clockFields(encodeClock(startClock(value, Date.now()))));
  const warnings =
    registered === undefined ? ["no pod gets this clock until `keeladm faketime install` has been run"] : [];
  return finish(client, name, options, warnings, signal);
}

export async function moveClock(
  client: KubeClient,
  name: string,
  offset: string,
  options: ChangeOptions,
  signal: AbortSignal,
): Promise<ClockChange> {
  const milliseconds = parseOffset(offset);
  // Not through `update`: were an answer lost and the write repeated, that would move the clock twice.
  for (let namespace = await readNamespace(client, name); ;) {
    const clock = clockOfNamespace(namespace);
    if (!clock) {
      throw new KeeladmError(`namespace ${name} has no fake clock`, {
        hint: `Give it one: keeladm faketime set -n ${name} TIME`,
      });
    }
    const record = encodeClock(advanceClock(clock, milliseconds, Date.now()));
    const metadata = { ...clockFields(record).metadata, resourceVersion: namespace.metadata.resourceVersion };
    try {
      await client.patch(`${namespacesPath}/${name}`, { metadata });
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      namespace = await readNamespace(client, name);
      if (namespace.metadata.annotations?.[annotations.clock] !== record) continue;
    }
    return finish(client, name, options, [], signal);
  }
}

/** Running pods go back to the real time, and would follow a later `set`. */
export async function unsetClock(client: KubeClient, name: string, signal: AbortSignal): Promise<ClockChange> {
  await readNamespace(client, name);
  await client.patch(`${namespacesPath}/${name}`, clockFields(null));
  return finish(client, name, {}, [], signal);
}

async function finish(
  client: KubeClient,
  name: string,
  { restart }: ChangeOptions,
  warnings: string[],
  signal: AbortSignal,
): Promise<ClockChange> {
  const { namespace, pods } = await bringPodsInStep(client, name, signal);
  const described = describeNamespace(namespace, pods, Date.now());
  const missing = described.time === null ? [] : pods.filter(({ clock }) => clock === "missing");
  const { restarted, left } = restart ? await restartOwners(client, name, missing) : { restarted: [], left: missing };
  if (left.length > 0) {
    const names = shortList(
      left.map((pod) => pod.name),
      5,
    );
    const remedy = restart ? "no rolling workload owns them, so create them again" : "--restart rolls their workloads";
    warnings.push(`these pods began without a fake clock and keep the real time: ${names}; ${remedy}`);
  }
  return { ...described, restarted, warnings };
}

/** A pod that was admitted just before a change is stored a moment after it, so the last look comes after a pause. */
const admissionMs = 1000;
const mostRounds = 10;

/** This is done with the user's permissions, so that the webhook needs none to change pods. */
async function bringPodsInStep(
  client: KubeClient,
  name: string,
  signal: AbortSignal,
): Promise<{ namespace: KubeObject; pods: PodClock[] }> {
  const limit = pLimit(8);
  for (let round = 1; ; round++) {
    const [namespace, pods] = await Promise.all([readNamespace(client, name), podClocks(client, name)]);
    const record = encodeClock(clockOfNamespace(namespace) ?? realClock);
    const behind = pods.filter((pod) => pod.clock === "namespace" && pod.record !== record);
    if (behind.length === 0 && round > 1) return { namespace, pods };
    if (round === mostRounds) throw new KeeladmError(`something else keeps changing the clocks of pods in ${name}`);
    const update = (pod: PodClock): Promise<void> =>
      client
        .patch(`${namespacesPath}/${name}/pods/${pod.name}`, {
          metadata: { annotations: { [annotations.clock]: record } },
        })
        .catch(unlessNotFound);
    await allFinished(behind.map((pod) => limit(update, pod)));
    if (round === 1) await sleep(admissionMs, undefined, { signal });
  }
}
