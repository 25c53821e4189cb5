import type { Host } from "../clients/host/host.ts";
import type { SshTarget } from "../clients/ssh/arguments.ts";
import { ConnectionError } from "../clients/ssh/errors.ts";
import type { Difference } from "../kubeadm/differences.ts";
import type { OwnLabelsAndTaints } from "../spec/cluster.ts";
import { waitUntilClear } from "../wait.ts";

export interface Machine extends SshTarget, OwnLabelsAndTaints {
  readonly pool: string;
  /** The node's name, where the file or the provider gives one. */
  readonly name?: string | undefined;
  readonly privateAddress?: string | undefined;
  /**
   * A server that keeladm did not make always counts as running. Until a machine runs, its address means nothing. One
   * that is `absent` has never held anything, and one that has `failed` may hold data that its replacement will not.
   */
  readonly state: "running" | "stopped" | "absent" | "failed";
  /** Why `start` is due, where the state alone does not say. */
  readonly due?: string | undefined;
  /** Why `start` would fail. */
  readonly obstacle?: string | undefined;
  /** The provider made it, and the file no longer asks for it. */
  readonly surplus?: boolean;
  /** The name of the provider that made it in a cloud, and must delete it. */
  readonly provider?: string | undefined;
  readonly providerID?: string | undefined;
  /** What the cloud's resources are stamped with. */
  readonly clusterUid?: string | undefined;
  /** Set if it runs, and the file asks for another kind of machine. */
  readonly outdated?: Outdated | undefined;
  /** The name of the machine that has been made to take its place. */
  readonly successor?: string | undefined;
  /** It is surplus because another has its place, and so needs no pruning. */
  readonly replaced?: boolean;
  /** Where people reach the balancer that the provider keeps in front of the control planes. */
  readonly apiAddress?: string | undefined;
}

export interface Outdated {
  readonly values: readonly Difference[];
  /** The machine that `start` would make in its place. */
  readonly next: Machine;
  /** It has no record of what it was made from, so the cloud may have changed and not the file. */
  readonly isPresumed: boolean;
}

/** Where some of one cluster's machines come from. It knows nothing of Kubernetes. */
export interface Machines {
  list(): Promise<Machine[]>;
  /** Makes, boots or repairs the machine, and returns once its sshd answers. */
  start(machine: Machine, clusterUid: string): Promise<void>;
  /** Does nothing for a machine that it did not make. */
  delete(name: string): Promise<void>;
  /** Marks a machine that has a successor as replaced. */
  retire?(name: string): Promise<void>;
  /** Removes all the machines that it made. */
  deleteAll?(): Promise<void>;
}

/** How a provider reaches a machine that it has made. Each call dials anew if the last one failed. */
export type Connect = (target: SshTarget) => Promise<Host>;

const bootSeconds = 600;

/** A machine that is booting refuses, and may show another key or know no user yet. Any one of `targets` will do. */
export async function awaitLogin(connect: Connect, targets: readonly SshTarget[], signal: AbortSignal): Promise<Host> {
  let host: Host | undefined;
  const obstacle = async (): Promise<string | undefined> => {
    let refusal: string | undefined;
    for (const target of targets) {
      try {
        host = await connect(target);
        return undefined;
      } catch (error) {
        if (!(error instanceof ConnectionError)) throw error;
        refusal = error.message;
      }
    }
    return refusal;
  };
  await waitUntilClear(obstacle, {
    what: `SSH on ${targets[0]?.address}`,
    seconds: bootSeconds,
    signal,
    intervalMs: 2000,
  });
  return host as Host;
}

export const machineNames = (cluster: string, pool: string, count = 0): string[] =>
  Array.from({ length: count }, (_, index) => `${cluster}-${pool}-${index + 1}`);

/** Lists the machines in the order of `pools`. */
export function combined(pools: readonly string[], sources: readonly Machines[]): Required<Machines> {
  const sourceOf = new Map<string, Machines>();
  return {
    async list() {
      const lists = await Promise.all(sources.map((source) => source.list()));
      for (const [index, source] of sources.entries())
        for (const { pool, surplus } of lists[index] ?? []) if (!surplus) sourceOf.set(pool, source);
      return lists.flat().sort((a, b) => pools.indexOf(a.pool) - pools.indexOf(b.pool));
    },
    start: async (machine, clusterUid) => sourceOf.get(machine.pool)?.start(machine, clusterUid),
    async delete(name) {
      for (const source of sources) await source.delete(name);
    },
    async retire(name) {
      for (const source of sources) await source.retire?.(name);
    },
    async deleteAll() {
      for (const source of sources) await source.deleteAll?.();
    },
  };
}
