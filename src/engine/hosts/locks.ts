import { majorityOf } from "../../clients/etcd/quorum.ts";
import { sha256 } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { tryLock, type Lock } from "../../clients/host/lock.ts";
import { thisMachine } from "../../clients/host/this-machine.ts";
import { KeeladmError, RefusedError } from "../../errors.ts";
import { whoIsRunning } from "../../home.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Machine } from "../../providers/machine.ts";
import { destinationOf } from "../../spec/check.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { ProblemsError } from "../../state/problem.ts";
import { allFinished } from "../../wait.ts";
import type { ClusterLock } from "../control-plane.ts";
import type { HostAccess } from "../host-access.ts";

/** Rule 5: any two operators' majorities share a host, so both cannot hold one. */
export const holdsMajority = (held: number, controlPlanes: number): boolean => held >= majorityOf(controlPlanes);

export const describeHolder = (): string =>
  `${whoIsRunning()} (process ${process.pid}, since ${new Date().toISOString()})`;

export function lockedBy(heldBy: string, where: Pick<Host, "label">): Error {
  return new RefusedError(`the cluster is locked by ${heldBy}, on ${where.label}`, {
    hint: "The lock ends by itself when that run does.",
  });
}

/** The operator's locks for one run. Each lasts as long as its SSH connection. */
export class MajorityLock implements ClusterLock {
  readonly #session: HostAccess;
  readonly #holder = describeHolder();
  readonly #held = new Map<string, Lock & { readonly machine: Machine }>();
  readonly #expectedLosses = new WeakSet<Lock>();
  #required: readonly string[] = [];

  constructor(session: HostAccess) {
    this.#session = session;
  }

  /** Locks each of these control planes that answers. */
  async acquire(machines: readonly Machine[]): Promise<boolean> {
    await this.#releaseRerouted(machines);
    const wanted = machines.filter((machine) => machine.state === "running" && !this.#held.has(destinationOf(machine)));
    // All operators ask the same host first, so that of two who start together one wins.
    const inOrder = wanted.toSorted((a, b) => (destinationOf(a) < destinationOf(b) ? -1 : 1));
    const hosts = await Promise.all(inOrder.map((machine) => this.#session.host({ machine }).catch(() => undefined)));
    const before = new Set(this.#held.values());
    const [first, ...rest] = inOrder.flatMap((machine, index) => {
      const host = hosts[index];
      return host ? [() => this.#lock(machine, host)] : [];
    });
    await first?.();
    await allFinished(rest.map((acquire) => acquire()));
    return [...this.#held.values()].some((lock) => !before.has(lock));
  }

  /** A majority of the file's control planes is enough. */
  require({ controlPlanes }: ClusterState): void {
    this.#required = controlPlanes.map(({ machine }) => destinationOf(machine));
    if (this.#hasMajority()) return;
    const hint = "If they are gone for good, `keeladm recover --from NODE` rebuilds the cluster from one that is left.";
    const unlocked = controlPlanes.filter(({ machine }) => !this.#held.has(destinationOf(machine)));
    const problems = unlocked.map(({ name, failure }) => ({
      host: name,
      message: failure?.message ?? "it cannot be locked",
      hint,
      unsafe: true,
    }));
    throw new ProblemsError("a majority of the control planes must answer, to lock the cluster:", problems);
  }

  /** The locks that are held through it, as a jump host, go with its own. */
  expectLoss(machine: Machine): void {
    for (const [key, lock] of this.#held)
      if (key === destinationOf(machine) || lock.machine.ssh.jumpHost?.address === machine.address)
        this.#expectedLosses.add(lock);
  }

  async release(): Promise<void> {
    this.#required = [];
    await Promise.all([...this.#held.values()].map((lock) => lock.release()));
  }

  /** A provider's way to a machine can change during a run, and the old one is about to close. */
  async #releaseRerouted(machines: readonly Machine[]): Promise<void> {
    const routes = new Map(machines.map((machine) => [machine.providerID, destinationOf(machine)]));
    const stale = [...this.#held].filter(
      ([key, { machine }]) => machine.providerID !== undefined && (routes.get(machine.providerID) ?? key) !== key,
    );
    for (const [key, lock] of stale) {
      this.#expectedLosses.add(lock);
      await lock.release();
      this.#held.delete(key);
    }
  }

  /** A host that cannot be locked counts as one that does not answer. Observing it then tells why. */
  async #lock(machine: Machine, host: Host): Promise<void> {
    const lock = await tryLock(host, { path: nodePaths.operatorLock, holder: this.#holder, waitSeconds: 0 }).catch(
      () => undefined,
    );
    // This run holds it already if one machine is listed under two addresses, which preflight goes on to report.
    if (!lock || ("heldBy" in lock && lock.heldBy === this.#holder)) return;
    if ("heldBy" in lock) throw lockedBy(lock.heldBy, host);
    const held = { ...lock, machine };
    this.#held.set(destinationOf(machine), held);
    void lock.ended.then(() => this.#lose(machine, held));
  }

  #hasMajority(): boolean {
    return holdsMajority(this.#required.filter((key) => this.#held.has(key)).length, this.#required.length);
  }

  #lose(machine: Machine, lock: Lock): void {
    this.#held.delete(destinationOf(machine));
    if (this.#required.length === 0 || this.#hasMajority() || this.#expectedLosses.has(lock)) return;
    const hint = "Run the command again: it carries on from here.";
    this.#session.stop(
      new KeeladmError(`the connection to ${machine.address} was lost, and with it the cluster's lock`, { hint }),
    );
  }
}

/** Local hosts can be locked before they exist. */
export async function lockLocalCluster(folder: string): Promise<Lock> {
  const path = `/run/keeladm-local-${sha256(folder).slice(0, 12)}.lock`;
  const lock = await tryLock(thisMachine(), { path, holder: describeHolder(), waitSeconds: 0 });
  if ("heldBy" in lock) throw lockedBy(lock.heldBy, thisMachine());
  return lock;
}
