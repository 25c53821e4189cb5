import type { Host } from "../clients/host/host.ts";
import type { NodeSummary } from "../clients/kube/objects.ts";
import type { AgentConfig } from "../node/records.ts";
import { setUpBridge, syncRoutes, type Routes } from "../resources/network/pod-network.ts";
import { contains, familyOf } from "../spec/cidr.ts";
import { allFinished } from "../wait.ts";
import { Balancer } from "./keep-balancer.ts";
import { OsKeeper } from "./keep-os.ts";
import type { Log } from "./log.ts";

export type Peer = Pick<NodeSummary, "name" | "controlPlane" | "address" | "addresses" | "podCIDRs">;

/** A node chooses its own address, and before it is given one also its pod range. Only ranges of the cluster are routed. */
export function wantedRoutes(peers: readonly Peer[], self: string, clusterRanges: readonly string[]): Routes {
  const isClusters = (range: string): boolean => clusterRanges.some((outer) => covers(outer, range));
  return new Map(
    peers.flatMap(({ name, addresses, podCIDRs }) =>
      podCIDRs.filter(isClusters).flatMap((range) => {
        const via = addresses.find((address) => familyOf(address) === familyOf(range));
        return name !== self && via ? [[range, via] as const] : [];
      }),
    ),
  );
}

/**
 * The Nodes were read through one of the `current` backends. So a list that has none of them is behind, as it is just
 * after a restore on new addresses, and to follow it would cut the node off.
 */
export function wantedBackends(peers: readonly Peer[], current: readonly string[]): readonly string[] {
  const listed = peers.flatMap(({ controlPlane, address }) => (controlPlane && address) || []);
  return current.length === 0 || listed.some((address) => current.includes(address)) ? listed : current;
}

function covers(outer: string, inner: string): boolean {
  const [address = "", bits] = inner.split("/");
  return contains(outer, address) && Number(bits) >= Number(outer.split("/")[1]);
}

/** Keeps this node's balancer, routes, bridge and firewall in line with the cluster's Nodes. */
export class NodeNetwork {
  readonly os: OsKeeper;
  readonly balancer: Balancer;
  readonly #host: Host;
  readonly config: AgentConfig;
  readonly #log: Log;
  #awaitsPolicies: boolean;
  #bridgeFor: string | undefined;
  #own: Peer | undefined;
  #bridgeTurn: Promise<void> = Promise.resolve();

  constructor(host: Host, config: AgentConfig, log: Log) {
    this.#host = host;
    this.config = config;
    this.#log = log;
    this.#awaitsPolicies = config.policyPluginFolder !== undefined;
    this.balancer = new Balancer(host, log);
    this.os = new OsKeeper(host, log, async () => {
      this.distrustBridge();
      await this.#syncBridge();
    });
  }

  async sync(peers: readonly Peer[], self: string): Promise<void> {
    this.#own = peers.find(({ name }) => name === self);
    this.os.admit(peers.flatMap(({ addresses }) => addresses));
    const bridged = this.config.cni === "bridge" ? [this.#syncRoutes(peers, self), this.#syncBridge()] : [];
    await allFinished([this.balancer.sync((current) => wantedBackends(peers, current)), ...bridged]);
  }

  /** Until then a new node stays NotReady. An old one goes on without the plugin, which would hold its pods back. */
  policiesAreInForce(): Promise<void> {
    this.#awaitsPolicies = false;
    return this.#syncBridge();
  }

  /** Makes the next sync write the bridge's rules again, which a firewall's reload may have flushed. */
  distrustBridge(): void {
    this.#bridgeFor = undefined;
  }

  async #syncRoutes(peers: readonly Peer[], self: string): Promise<void> {
    const { podCIDRs } = this.config;
    for (const change of await syncRoutes(this.#host, wantedRoutes(peers, self, podCIDRs), podCIDRs.map(familyOf)))
      this.#log(change);
  }

  /** One at a time, or two could each add the rule that leads to its chain. */
  #syncBridge(): Promise<void> {
    const setUp = (): Promise<void> => this.#setUpBridge(this.#own);
    this.#bridgeTurn = this.#bridgeTurn.then(setUp, setUp);
    return this.#bridgeTurn;
  }

  async #setUpBridge(own: Peer | undefined): Promise<void> {
    if (this.config.cni !== "bridge" || this.#awaitsPolicies) return;
    if (!own?.address || own.podCIDRs.length === 0 || own.podCIDRs.join() === this.#bridgeFor) return;
    await setUpBridge(this.#host, own.address, own.podCIDRs, this.config);
    this.#bridgeFor = own.podCIDRs.join();
  }
}
