import { readFile, rm } from "node:fs/promises";
import { writeFiles } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import type { NodeSummary } from "../clients/kube/objects.ts";
import { unlessMissing } from "../errors.ts";
import { nodePaths, units } from "../node/paths.ts";
import type { AgentConfig, Redirect } from "../node/records.ts";
import { backendsIn, balancerFile } from "../resources/balancer/balancer.ts";
import { setUpBridge, syncRoutes, type Routes } from "../resources/network/pod-network.ts";
import { contains, familyOf } from "../spec/cidr.ts";
import { decodeRecord } from "../stored.ts";
import { allFinished } from "../wait.ts";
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
  readonly #host: Host;
  readonly #config: AgentConfig;
  readonly #log: Log;
  #awaitsPolicies: boolean;
  #reloadDue = false;
  #bridgeFor: string | undefined;
  #own: Peer | undefined;
  #bridgeTurn: Promise<void> = Promise.resolve();

  constructor(host: Host, config: AgentConfig, log: Log) {
    this.#host = host;
    this.#config = config;
    this.#log = log;
    this.#awaitsPolicies = config.policyPluginFolder !== undefined;
    this.os = new OsKeeper(host, log, async () => {
      this.distrustBridge();
      await this.#syncBridge();
    });
  }

  async sync(peers: readonly Peer[], self: string): Promise<void> {
    const config = await unlessMissing(readFile(nodePaths.balancerConfig, "utf8"));
    const backends = wantedBackends(peers, backendsIn(config ?? ""));
    this.#own = peers.find(({ name }) => name === self);
    this.os.admit(peers.flatMap(({ addresses }) => addresses));
    const bridged = this.#config.cni === "bridge" ? [this.#syncRoutes(peers, self), this.#syncBridge()] : [];
    await allFinished([this.#syncBalancer(backends, config), ...bridged]);
  }

  /** `apply` leaves a note where the control planes have all moved, since then the API cannot be asked. */
  async followRedirect(): Promise<void> {
    const text = await unlessMissing(readFile(nodePaths.redirect, "utf8"));
    if (text === undefined) return;
    await this.#syncBalancer(decodeRecord<Redirect>(text, nodePaths.redirect).addresses, undefined);
    await rm(nodePaths.redirect);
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

  async #syncBalancer(addresses: readonly string[], current: string | undefined): Promise<void> {
    // With no backend, the agent could never again ask where the control planes are.
    if (addresses.length === 0) return;
    const file = balancerFile(addresses);
    if (file.content !== current) {
      await writeFiles(this.#host, [file]);
      this.#reloadDue = true;
    }
    if (!this.#reloadDue) return;
    await run(this.#host, ["systemctl", "reload-or-restart", units.balancer]);
    this.#reloadDue = false;
    this.#log(`the balancer now serves ${addresses.join(", ")}`);
  }

  async #syncRoutes(peers: readonly Peer[], self: string): Promise<void> {
    const { podCIDRs } = this.#config;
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
    if (this.#config.cni !== "bridge" || this.#awaitsPolicies) return;
    if (!own?.address || own.podCIDRs.length === 0 || own.podCIDRs.join() === this.#bridgeFor) return;
    await setUpBridge(this.#host, own.address, own.podCIDRs, this.#config);
    this.#bridgeFor = own.podCIDRs.join();
  }
}
