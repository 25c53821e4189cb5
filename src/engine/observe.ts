import pLimit from "p-limit";
import { ConnectionError } from "../clients/ssh/errors.ts";
import type { Facts } from "../node/facts.ts";
import type { Machine } from "../providers/machine.ts";
import { destinationOf } from "../spec/check.ts";
import { clusterStateOf, type ClusterState, type KnownNode } from "../state/cluster-state.ts";
import { departedMachines, identifyDeparted, identifyListed, type Probed } from "../state/identify.ts";
import { isControlPlane } from "../state/observed.ts";
import { allFinished, waitUntilClear } from "../wait.ts";
import type { ControlPlane } from "./control-plane.ts";
import { isHostsFault, type HostAccess } from "./host-access.ts";
import type { Supply } from "./supply.ts";

export interface Observer extends HostAccess {
  readonly controlPlane: ControlPlane;
  readonly supply: Pick<Supply, "bundles" | "included">;
}

/** Reads the hosts but those of `unchanged`, with one command on each, and the cluster. It changes nothing. */
export async function observe(session: Observer, unchanged: readonly KnownNode[] = []): Promise<ClusterState> {
  const { cluster } = session;
  const machines = await session.machines.list();
  const probed = await probeAll(
    session,
    machines.filter(({ surplus }) => !surplus),
    unchanged,
  );
  const controlPlane = await session.controlPlane.observe(identifyListed(cluster, probed, undefined));
  const { api } = controlPlane;
  const listed = identifyListed(cluster, probed, api);
  // With no inventory to read, a provider still knows what it has made.
  const made = machines.filter(({ surplus, provider }) => surplus && provider);
  const departed = await probeAll(
    session,
    api ? departedMachines(cluster, listed, machines, api.entries) : made,
    unchanged,
  );
  const nodes = [...listed, ...identifyDeparted(departed, api)];
  const [bundles, included] = [await session.supply.bundles(), await session.supply.included()];
  return clusterStateOf(cluster, { nodes, ...controlPlane, bundles, included });
}

/** Reads the file's hosts, and any hosting cluster, for work that needs no API. */
export async function observeHosts(session: Omit<Observer, "supply">): Promise<ClusterState> {
  const machines = (await session.machines.list()).filter(({ surplus }) => !surplus);
  const nodes = identifyListed(session.cluster, await probeAll(session, machines), undefined);
  const hosting = await session.controlPlane.observeHosting?.();
  return clusterStateOf(session.cluster, { nodes, hosting, api: undefined, apiFailure: undefined, etcd: undefined });
}

/** Asks the providers alone. */
export async function observeMachines({ cluster, machines }: HostAccess): Promise<ClusterState> {
  const probed = (await machines.list()).map((machine) => ({ machine }));
  return clusterStateOf(cluster, {
    nodes: identifyListed(cluster, probed, undefined),
    api: undefined,
    apiFailure: undefined,
    etcd: undefined,
  });
}

/** Observes a cluster that nobody else is changing: neither another operator, nor a command that a killed run left behind. */
export async function observeUnderLock(session: Observer, unchanged?: readonly KnownNode[]): Promise<ClusterState> {
  const { lock } = session.controlPlane;
  const machines = (await session.machines.list()).filter(({ surplus }) => !surplus);
  const isControlPlaneMachine = ({ pool }: Machine): boolean =>
    session.cluster.pools.some((each) => each.name === pool && isControlPlane(each));
  const locked = lock.acquire(machines.filter(isControlPlaneMachine));
  // The other logins go on meanwhile. One that fails is reported when its host is observed.
  for (const machine of machines.filter(({ state }) => state === "running").slice(0, session.concurrency))
    session.host({ machine }).catch(() => {});
  await locked;

  let state = await observe(session, unchanged);
  let noted = false;
  const unsettled = async (): Promise<string | undefined> => {
    // An operator whose file still lists a departed control plane may hold the lock there alone.
    const departed = state.departed
      .filter((node) => isControlPlane(node) && node.facts && node.membership !== "foreign")
      .map(({ machine }) => machine);
    if (await lock.acquire(departed)) state = await observe(session);
    const busy = state.nodes
      .filter(({ facts, membership }) => facts?.busy && membership !== "foreign")
      .map(({ name }) => name)
      .join(", ");
    if (!busy) return undefined;
    if (!noted) session.emit({ type: "note", text: `waiting for a command of an earlier run to end on ${busy}` });
    noted = true;
    state = await observe(session);
    return `it still runs on ${busy}`;
  };
  await waitUntilClear(unsettled, {
    what: "a command of an earlier run",
    seconds: 600,
    signal: session.signal,
    intervalMs: 500,
  });
  return state;
}

function probeAll(
  session: HostAccess,
  machines: readonly Machine[],
  unchanged: readonly KnownNode[] = [],
): Promise<Probed[]> {
  const limit = pLimit(session.concurrency);
  const known = new Map(unchanged.map(({ machine, facts }) => [destinationOf(machine), facts]));
  return allFinished(
    machines.map((machine) => limit(() => probe(session, machine, known.get(destinationOf(machine))))),
  );
}

async function probe(session: HostAccess, machine: Machine, known: Facts | undefined): Promise<Probed> {
  if (machine.state !== "running") return { machine };
  try {
    return { machine, facts: known ?? (await session.facts({ machine })) };
  } catch (error) {
    if (!isHostsFault(error)) throw error;
    const kind = error instanceof ConnectionError ? error.failure : "settings";
    return { machine, failure: { kind, message: error.message, hint: error.hint } };
  }
}
