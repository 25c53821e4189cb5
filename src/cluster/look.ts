import type { ClusterLock } from "../engine/locks.ts";
import { observe, observeHosts } from "../engine/observe.ts";
import type { Session } from "../engine/session.ts";
import { KeeladmError } from "../errors.ts";
import { healthProblem } from "../node/components.ts";
import type { Machine } from "../providers/machine.ts";
import { assess, hasJoined, type KnownNode, type Situation } from "../state/cluster-state.ts";
import { isControlPlane } from "../state/observed.ts";
import { stopFor } from "../state/problem.ts";
import { waitUntilClear } from "../wait.ts";
import { silence } from "./safety/creation.ts";
import { identityProblems } from "./safety/identity.ts";

export async function look(session: Session): Promise<Situation> {
  return assess(session.cluster, await observe(session));
}

/** Observes a cluster that nobody else is changing: neither another operator, nor a command that a killed run left behind. */
export async function lookUnderLock(session: Session, lock: ClusterLock): Promise<Situation> {
  const machines = (await session.machines.list()).filter(({ surplus }) => !surplus);
  const isControlPlaneMachine = ({ pool }: Machine): boolean =>
    session.cluster.pools.some((each) => each.name === pool && isControlPlane(each));
  const locked = lock.cover(machines.filter(isControlPlaneMachine));
  // The other logins go on meanwhile. One that fails is reported when its host is observed.
  for (const machine of machines.filter(({ state }) => state === "running").slice(0, session.hostsAtOnce))
    session.host({ machine }).catch(() => {});
  await locked;
  let situation = await look(session);
  let noted = false;
  const unsettled = async (): Promise<string | undefined> => {
    // An operator whose file still lists a departed control plane may hold the lock there alone.
    const departed = situation.departed
      .filter((node) => isControlPlane(node) && node.facts && node.state !== "foreign")
      .map(({ machine }) => machine);
    if (await lock.cover(departed)) situation = await look(session);
    const busy = situation.nodes
      .filter(({ facts, state }) => facts?.busy && state !== "foreign")
      .map(({ name }) => name)
      .join(", ");
    if (!busy) return undefined;
    if (!noted) session.emit({ type: "note", text: `waiting for a command of an earlier run to end on ${busy}` });
    noted = true;
    situation = await look(session);
    return `it still runs on ${busy}`;
  };
  await waitUntilClear(unsettled, {
    what: "a command of an earlier run",
    seconds: 600,
    signal: session.signal,
    intervalMs: 500,
  });
  return situation;
}

/** For work that needs no API. It refuses hosts that are another cluster's. */
export async function lookAtHosts(session: Session): Promise<Situation> {
  const situation = assess(session.cluster, {
    nodes: await observeHosts(session),
    api: undefined,
    apiFailure: undefined,
    etcd: undefined,
  });
  stopFor(identityProblems(situation));
  return situation;
}

/** A control plane whose API server is ready, or failing that any that has joined. */
export async function healthyControlPlane(session: Session, situation: Situation): Promise<KnownNode> {
  const candidates = situation.controlPlanes.filter(hasJoined);
  for (const node of candidates) {
    if ((await healthProblem(await session.host(node), "kube-apiserver")) === undefined) return node;
  }
  if (candidates[0]) return candidates[0];
  stopFor(situation.controlPlanes.filter(({ state }) => state === "unknown").map(silence));
  throw new KeeladmError(`the cluster ${situation.cluster.name} does not exist yet`, {
    hint: "`keeladm apply` creates it.",
  });
}
