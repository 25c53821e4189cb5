import type { ReachedApi } from "../engine/control-plane.ts";
import type { ConvergeOptions } from "../engine/converge.ts";
import type { Driver } from "../engine/driver.ts";
import type { RunOptions } from "../engine/events.ts";
import { lockLocalCluster } from "../engine/hosts/locks.ts";
import { observe, observeHosts, observeUnderLock } from "../engine/observe.ts";
import { Session } from "../engine/session.ts";
import { KeeladmError } from "../errors.ts";
import { healthProblem } from "../node/components.ts";
import type { Probe } from "../node/probes.ts";
import { isLocal } from "../providers/local/provider.ts";
import { requireLocalHostTools } from "../providers/local/requirements.ts";
import { identityProblems } from "../resources/machine/identity.ts";
import { hostProbes } from "../resources/probes.ts";
import type { Cluster } from "../spec/cluster.ts";
import { hasJoined, silenceAmong, type ClusterState, type KnownNode } from "../state/cluster-state.ts";
import { authorityOf } from "../state/observed.ts";
import { notCreated, stopFor } from "../state/problem.ts";

interface SessionOptions extends RunOptions {
  /** Read from each host, beside the usual. */
  readonly probes?: readonly Probe[];
}

/** Holds one run's connections open while `work` runs. */
export async function inSession<T>(
  cluster: Cluster,
  options: SessionOptions,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  if (isLocal(cluster)) await requireLocalHostTools({ vm: cluster.pools.some(({ local }) => local?.vm) });
  const session = new Session(cluster, options, [...hostProbes, ...(options.probes ?? [])]);
  try {
    return await work(session);
  } catch (error) {
    // After an abort, each command fails in its own way. The abort is the cause.
    throw session.signal.aborted ? session.signal.reason : error;
  } finally {
    await session.close();
  }
}

/** For an operation that changes a cluster. A dry run takes no lock, and so waits for nobody. */
export function inChangingSession<T>(
  cluster: Cluster,
  options: SessionOptions & ConvergeOptions,
  work: (driver: Driver, session: Session) => Promise<T>,
): Promise<T> {
  return inSession(cluster, options, async (session) => {
    if (options.dryRun) return work(session.driver(observe), session);
    const local = session.localHosts && (await lockLocalCluster(session.localHosts.folder));
    return work(session.driver(observeUnderLock), session).finally(() => local?.release());
  });
}

/** For work that needs no API. It refuses hosts that are another cluster's. */
export async function observeOwnHosts(session: Session): Promise<ClusterState> {
  const state = await observeHosts(session);
  stopFor(identityProblems(state));
  return state;
}

export interface ReachedControlPlane extends ReachedApi {
  readonly state: ClusterState;
  /** `undefined` if it is hosted. */
  readonly node: KnownNode | undefined;
  /** By its clock, in milliseconds since 1970. */
  readonly now: number;
  readonly ca: string;
}

const retrySeconds = 15;

/** For work that needs the API, and nothing of what it holds. */
export async function reachControlPlane(session: Session): Promise<ReachedControlPlane> {
  const state = await observeOwnHosts(session);
  if (state.hosting && state.unfounded) throw missing(state.cluster);
  const node = state.hosting ? undefined : await healthyControlPlane(session, state);
  return {
    ...(await session.controlPlane.reach(node, retrySeconds)),
    state,
    node,
    now: Date.now() + (node?.facts?.clockOffset ?? 0),
    ca: (node ? authorityOf(node) : state.authority) ?? "",
  };
}

function missing(cluster: Cluster): Error {
  const { message, hint } = notCreated(cluster);
  return new KeeladmError(message, { hint });
}

/** A control plane whose API server is ready, or failing that any that has joined. */
async function healthyControlPlane(session: Session, state: ClusterState): Promise<KnownNode> {
  const candidates = state.controlPlanes.filter(hasJoined);
  for (const node of candidates) {
    if ((await healthProblem(await session.host(node), "kube-apiserver")) === undefined) return node;
  }
  if (candidates[0]) return candidates[0];
  stopFor(silenceAmong(state.controlPlanes));
  throw missing(state.cluster);
}
