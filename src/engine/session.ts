import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import type { Host } from "../clients/host/host.ts";
import { Connections } from "../clients/ssh/connections.ts";
import { UsageError } from "../errors.ts";
import { keeladmHome } from "../home.ts";
import { gatherFacts, type Facts } from "../node/facts.ts";
import type { KubeadmOptions } from "../node/kubeadm-run.ts";
import { providedMachines } from "../providers/custom.ts";
import { LocalHosts } from "../providers/local/local-hosts.ts";
import { localMachines } from "../providers/local/provider.ts";
import { requireLocalHostTools } from "../providers/local/requirements.ts";
import { combined, type Connect, type Machine, type Machines } from "../providers/machine.ts";
import { OpenStackMachines } from "../providers/openstack/machines.ts";
import { listedMachines } from "../providers/static.ts";
import type { Cluster } from "../spec/cluster.ts";
import type { ObservedNode } from "../state/observed.ts";
import type { Timeout } from "../wait.ts";
import type { ProgressEvent, RunOptions } from "./events.ts";
import { Supply } from "./supply.ts";
import { Gateways } from "./tunnels.ts";

/** What one run holds open: its SSH connections, and the way to the API through them. */
export class Session {
  readonly cluster: Cluster;
  readonly signal: AbortSignal;
  /** For a component, a kubelet or a node to become healthy. */
  readonly timeout: Timeout;
  readonly connections: Connections;
  readonly gateways: Gateways;
  readonly machines: Required<Machines>;
  readonly supply: Supply;
  readonly hostsAtOnce: number;
  /** Set if the cluster's hosts are on this machine. */
  readonly localHosts: LocalHosts | undefined;
  /** For the cluster, should this run turn out to create it. */
  readonly newUid: string = randomUUID();
  readonly #options: RunOptions;
  readonly #stopped = new AbortController();
  readonly #lastFacts = new WeakMap<Host, Facts>();

  constructor(cluster: Cluster, options: RunOptions) {
    this.hostsAtOnce = options.concurrency ?? 32;
    if (!Number.isInteger(this.hostsAtOnce) || this.hostsAtOnce < 1)
      throw new UsageError("the concurrency must be a whole number, from 1");
    this.cluster = cluster;
    this.#options = options;
    this.signal = AbortSignal.any([this.#stopped.signal, ...(options.signal ? [options.signal] : [])]);
    setMaxListeners(0, this.signal);
    this.timeout = { seconds: cluster.timeouts.component, signal: this.signal };
    this.connections = new Connections({
      directory: cluster.directory,
      signal: this.signal,
      askSudoPassword: options.askSudoPassword,
    });
    this.gateways = new Gateways((node) => this.host(node), this.timeout);
    const report = (text: string): void => this.emit({ type: "note", text });
    this.supply = new Supply(cluster, this.signal, report);
    this.localHosts = isLocal(cluster) ? new LocalHosts(keeladmHome(), cluster.name, this.signal, report) : undefined;
    const connect: Connect = (target) => {
      this.connections.retry(target);
      return this.connections.host(target);
    };
    this.machines = combined(
      cluster.pools.map(({ name }) => name),
      [
        this.localHosts
          ? localMachines(this.localHosts, cluster.pools, (vm) => this.supply.hostImage(vm))
          : listedMachines(cluster.pools),
        ...(cluster.pools.some(({ openstack }) => openstack)
          ? [new OpenStackMachines(cluster, connect, this.signal)]
          : []),
        ...providedMachines(cluster, options.providers ?? {}, connect, this.signal),
      ],
    );
  }

  host({ machine: { address, ssh } }: Pick<ObservedNode, "machine">): Promise<Host> {
    return this.connections.host({ address, ssh });
  }

  async facts(machine: Machine): Promise<Facts> {
    const host = await this.host({ machine });
    const facts = await gatherFacts(host, this.#lastFacts.get(host));
    this.#lastFacts.set(host, facts);
    return facts;
  }

  emit(event: ProgressEvent): void {
    this.#options.onProgress?.(event);
  }

  kubeadmOptions({ name }: ObservedNode): KubeadmOptions {
    return {
      verbose: this.#options.verbose ?? false,
      onLine: (text) => this.emit({ type: "output", node: name, text }),
    };
  }

  /** Ends the run from within. Whatever is under way fails with `reason`. */
  stop(reason: Error): void {
    this.#stopped.abort(reason);
  }
}

const isLocal = ({ pools }: Cluster): boolean => pools.some(({ local }) => local !== undefined);

export async function inSession<T>(
  cluster: Cluster,
  options: RunOptions,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  if (isLocal(cluster)) await requireLocalHostTools({ vm: cluster.pools.some(({ local }) => local?.vm) });
  const session = new Session(cluster, options);
  try {
    return await work(session);
  } catch (error) {
    // After an abort, each command fails in its own way. The abort is the cause.
    throw session.signal.aborted ? session.signal.reason : error;
  } finally {
    session.gateways.close();
    await session.connections.close();
  }
}

/** A bundle that nodes run, which the package ships beside the command line. */
export function readBundle(name: "#agent" | "#pool-agent"): Promise<string> {
  return readFile(createRequire(import.meta.url).resolve(name), "utf8");
}
