import { hostname, userInfo } from "node:os";
import { KeeladmError, RefusedError } from "../../errors.ts";
import { sha256 } from "../../host/files.ts";
import type { Host } from "../../host/host.ts";
import { tryLock, type Lock } from "../../host/lock.ts";
import { thisMachine } from "../../host/this-machine.ts";
import { majorityOf } from "../../kube/quorum.ts";
import { nodePaths } from "../../node/paths.ts";
import { isControlPlane, isListed, type ObservedNode } from "../observed.ts";
import { ProblemsError } from "../problem.ts";
import type { Session } from "../session.ts";

/** Rule 5: any two operators' majorities share a host, so both cannot hold one. */
export const holdsMajority = (held: number, controlPlanes: number): boolean => held >= majorityOf(controlPlanes);

async function acquire(host: Host, path: string): Promise<Lock> {
  const holder = `${userInfo().username}@${hostname()} (process ${process.pid}, since ${new Date().toISOString()})`;
  const lock = await tryLock(host, { path, holder, waitSeconds: 0 });
  if (!("heldBy" in lock)) return lock;
  throw new RefusedError(`the cluster is locked by ${lock.heldBy}, on ${host.label}`, {
    hint: "The lock ends by itself when that run does.",
  });
}

/** Local hosts can be locked before they exist. */
export function lockLocalCluster(folder: string): Promise<Lock> {
  return acquire(thisMachine(), `/run/keeladm-local-${sha256(folder).slice(0, 12)}.lock`);
}

/** One machine that is listed under two addresses is locked once. Preflight then reports it. */
const keyOf = ({ facts }: ObservedNode): string =>
  `${facts?.machineId} ${facts?.hostName} ${facts?.networks[0]?.address}`;

/** The operator's locks for one run. Each lasts as long as its SSH connection. */
export class ClusterLock {
  readonly #session: Session;
  readonly #held = new Map<string, Lock>();
  #required: readonly string[] = [];

  constructor(session: Session) {
    this.#session = session;
  }

  /** Locks each control plane that answers. Returns whether any lock is new, since what was seen before may be stale. */
  async cover(nodes: readonly ObservedNode[]): Promise<boolean> {
    const wanted = nodes.filter((node) => isControlPlane(node) && node.facts && !this.#held.has(keyOf(node)));
    // In one order for all operators, so that of two who start together one wins.
    for (const node of wanted.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
      const key = keyOf(node);
      if (this.#held.has(key)) continue;
      const lock = await acquire(await this.#session.host(node), nodePaths.operatorLock);
      this.#held.set(key, lock);
      void lock.ended.then(() => this.#lose(key, node.name));
    }
    return wanted.length > 0;
  }

  /** From here on, the run stops if it no longer holds a majority of the file's control planes. */
  requireMajority(nodes: readonly ObservedNode[]): void {
    const controlPlanes = nodes.filter((node) => isListed(node) && isControlPlane(node));
    this.#required = controlPlanes.map(keyOf);
    if (this.#hasMajority()) return;
    const hint = "If they are gone for good, `keeladm recover --from NODE` rebuilds the cluster from one that is left.";
    const silent = controlPlanes
      .filter(({ facts }) => !facts)
      .map(({ name, failure }) => ({ host: name, message: failure?.message ?? "it does not run", hint, unsafe: true }));
    throw new ProblemsError("a majority of the control planes must answer, to lock the cluster:", silent);
  }

  async release(): Promise<void> {
    this.#required = [];
    await Promise.all([...this.#held.values()].map((lock) => lock.release()));
  }

  #hasMajority(): boolean {
    return holdsMajority(this.#required.filter((key) => this.#held.has(key)).length, this.#required.length);
  }

  #lose(key: string, name: string): void {
    this.#held.delete(key);
    if (this.#required.length === 0 || this.#hasMajority()) return;
    this.#session.stop(
      new KeeladmError(`the connection to ${name} was lost, and with it the cluster's lock`, {
        hint: "Run the command again: it carries on from here.",
      }),
    );
  }
}

export async function withClusterLock<T>(session: Session, work: (lock: ClusterLock) => Promise<T>): Promise<T> {
  const local = session.localHosts && (await lockLocalCluster(session.localHosts.folder));
  const lock = new ClusterLock(session);
  try {
    return await work(lock);
  } finally {
    await lock.release();
    await local?.release();
  }
}
