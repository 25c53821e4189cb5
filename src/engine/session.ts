import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { Courier } from "../artifacts/delivery/courier.ts";
import { readProxy } from "../artifacts/proxy.ts";
import type { Host } from "../clients/host/host.ts";
import { Connections } from "../clients/ssh/connections.ts";
import { UsageError } from "../errors.ts";
import { keeladmHome } from "../home.ts";
import { gatherFacts, identify, type Facts } from "../node/facts.ts";
import type { Probe } from "../node/probes.ts";
import { providedMachines } from "../providers/custom.ts";
import { LocalHosts } from "../providers/local/local-hosts.ts";
import { isLocal, localMachines } from "../providers/local/provider.ts";
import { combined, type Connect, type Machines } from "../providers/machine.ts";
import { OpenStackMachines } from "../providers/openstack/machines.ts";
import { Project } from "../providers/openstack/project.ts";
import { listedMachines } from "../providers/static.ts";
import type { Cluster } from "../spec/cluster.ts";
import { hostedOf } from "../spec/resolve.ts";
import type { ClusterState, KnownNode } from "../state/cluster-state.ts";
import type { ObservedNode } from "../state/observed.ts";
import type { Timeout } from "../wait.ts";
import type { ChangeContext } from "./context.ts";
import type { ControlPlane } from "./control-plane.ts";
import type { Driver } from "./driver.ts";
import type { ProgressEvent, RunOptions } from "./events.ts";
import { HostControlPlane } from "./hosts/control-plane.ts";
import type { Observer } from "./observe.ts";
import { PodControlPlane } from "./pods/control-plane.ts";
import { Supply } from "./supply.ts";

/** What one run holds open: its SSH connections, and the way to the API through them. */
export class Session implements Observer {
  readonly cluster: Cluster;
  readonly signal: AbortSignal;
  /** For a component, a kubelet or a node to become healthy. */
  readonly timeout: Timeout;
  readonly connections: Connections;
  readonly controlPlane: ControlPlane;
  readonly machines: Required<Machines>;
  readonly supply: Supply;
  readonly concurrency: number;
  /** Set if the cluster's hosts are on this machine. */
  readonly localHosts: LocalHosts | undefined;
  /** For the cluster, should this run turn out to create it. */
  readonly newUid: string = randomUUID();
  readonly #project: Project | undefined;
  readonly #courier: Courier;
  readonly #options: RunOptions;
  readonly #probes: readonly Probe[];
  readonly #stopped = new AbortController();
  readonly #lastFacts = new WeakMap<Host, Facts>();

  constructor(cluster: Cluster, options: RunOptions, probes: readonly Probe[]) {
    this.concurrency = options.concurrency ?? 32;
    if (!Number.isInteger(this.concurrency) || this.concurrency < 1)
      throw new UsageError("the concurrency must be a whole number, from 1");
    this.cluster = cluster;
    this.#options = options;
    this.#probes = probes;
    this.signal = AbortSignal.any([this.#stopped.signal, ...(options.signal ? [options.signal] : [])]);
    setMaxListeners(0, this.signal);
    this.timeout = { seconds: cluster.timeouts.component, signal: this.signal };
    this.connections = new Connections({
      directory: cluster.directory,
      signal: this.signal,
      askSudoPassword: options.askSudoPassword,
    });
    const hosted = hostedOf(cluster);
    this.controlPlane = hosted
      ? new PodControlPlane(this, hosted, () => this.supply.packagedImages())
      : new HostControlPlane(this);
    const report = (text: string): void => this.emit({ type: "note", text });
    this.supply = new Supply(cluster, this.signal, report);
    this.#courier = new Courier({ proxy: () => readProxy(cluster), report });
    this.localHosts = isLocal(cluster) ? new LocalHosts(keeladmHome(), cluster.name, this.signal, report) : undefined;
    const connect: Connect = (target) => {
      this.connections.retry(target);
      return this.connections.host(target);
    };
    this.#project = cluster.pools.some(({ openstack }) => openstack) ? new Project(cluster, this.signal) : undefined;
    this.machines = combined(
      cluster.pools.map(({ name }) => name),
      [
        this.localHosts
          ? localMachines(
              this.localHosts,
              cluster.pools,
              (vm) => this.supply.hostImage(vm),
              hosted && cluster.api.endpoint,
            )
          : listedMachines(cluster.pools),
        ...(this.#project ? [new OpenStackMachines(this.#project, connect)] : []),
        ...providedMachines(cluster, options.providers ?? {}, connect, this.signal),
      ],
    );
  }

  host({ machine: { address, ssh } }: Pick<ObservedNode, "machine">): Promise<Host> {
    return this.connections.host({ address, ssh });
  }

  async facts(node: Pick<ObservedNode, "machine">): Promise<Facts> {
    const host = await this.host(node);
    const facts = await gatherFacts(host, this.#probes, this.#lastFacts.get(host));
    this.#lastFacts.set(host, facts);
    return facts;
  }

  emit(event: ProgressEvent): void {
    this.#options.onProgress?.(event);
  }

  /** `read` is how each round observes the cluster. */
  driver(read: (session: Session, unchanged?: readonly KnownNode[]) => Promise<ClusterState>): Driver {
    return {
      signal: this.signal,
      concurrency: this.concurrency,
      emit: (event) => this.emit(event),
      observe: (unchanged) => read(this, unchanged),
      identify: async (node) => identify(await this.host(node)),
      requireLock: (state) => this.controlPlane.lock.require(state),
      expectLockLoss: ({ machine }) => this.controlPlane.lock.expectLoss(machine),
      duringStage: (stage, work) =>
        this.cluster.artifacts.delivery === "ssh"
          ? work()
          : this.#courier.during(stage.filter(({ onHost }) => onHost).length, work),
      context: (state, node) => this.#context(state, node),
    };
  }

  #context(state: ClusterState, node = "cluster"): ChangeContext {
    const { signal, timeout, supply, machines } = this;
    return {
      signal,
      timeout,
      supply,
      machines,
      project: this.#project,
      controlPlane: this.controlPlane.client(state),
      kubeadm: { verbose: this.#options.verbose ?? false, onLine: (text) => this.emit({ type: "output", node, text }) },
      emit: (event) => this.emit(event),
      hostOf: async (name) => {
        const found = state.nodes.find((each) => each.name === name);
        if (!found) throw new Error(`a change names ${name}, which was not observed`);
        // A change may wait for its host to come back.
        this.connections.retry({ address: found.machine.address, ssh: found.machine.ssh });
        return this.#courier.recipient(await this.host(found), found.address ?? found.machine.address);
      },
    };
  }

  async close(): Promise<void> {
    await this.controlPlane.lock.release();
    this.controlPlane.close();
    await this.connections.close();
  }

  stop(reason: Error): void {
    this.#stopped.abort(reason);
  }
}
