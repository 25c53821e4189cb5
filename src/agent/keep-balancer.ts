import { lookup } from "node:dns/promises";
import { rm } from "node:fs/promises";
import { writeFiles, type HostFile } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import type { Gateway } from "../kubeadm/hosted/gateway.ts";
import { nodePaths, units } from "../node/paths.ts";
import type { Redirect } from "../node/records.ts";
import { backendsIn, balancerFile, gatewayBalancerFile, gatewayIn } from "../resources/balancer/balancer.ts";
import { familyOf } from "../spec/cidr.ts";
import type { Log } from "./log.ts";
import { readOrEmpty, readRecord } from "./own-files.ts";

const readConfig = (): Promise<string> => readOrEmpty(nodePaths.balancerConfig);

/** Keeps this node's balancer pointed at the control planes, or at the gateway of a hosted one. */
export class Balancer {
  /** As the balancer's file last had it. */
  gateway: Gateway | undefined;
  readonly #host: Host;
  readonly #log: Log;
  #reloadDue = false;
  #addedAddress: string | undefined;

  constructor(host: Host, log: Log) {
    this.#host = host;
    this.#log = log;
  }

  /** `choose` gives the control planes, where those are hosts, from the ones that the balancer has. */
  async sync(choose: (current: readonly string[]) => readonly string[]): Promise<void> {
    const config = await readConfig();
    const gateway = gatewayIn(config);
    await this.#lead({ gateway, addresses: gateway ? backendsIn(config) : choose(backendsIn(config)) }, config);
  }

  /** For when the API cannot be asked. `apply` leaves a note where the control planes have all moved, and a gateway's name may change its address. */
  async findWay(): Promise<void> {
    const [redirect, config] = [await readRecord<Redirect>(nodePaths.redirect), await readConfig()];
    if (!redirect) return gatewayIn(config) && this.sync((current) => current);
    this.gateway = gatewayIn(config);
    await this.#lead(redirect, undefined);
    await rm(nodePaths.redirect);
  }

  async #lead({ addresses, gateway }: Redirect, current: string | undefined): Promise<void> {
    // With no backend, the agent could never again ask where the control planes are.
    if (addresses.length === 0) return;
    await this.#keepLocalAddress(gateway?.localAddress);
    this.gateway = gateway;
    const file = gateway ? await fileFor(gateway, addresses) : balancerFile(addresses);
    if (file.content !== current) {
      await writeFiles(this.#host, [file]);
      this.#reloadDue = true;
    }
    if (!this.#reloadDue) return;
    await run(this.#host, ["systemctl", "reload-or-restart", units.balancer]);
    this.#reloadDue = false;
    this.#log(`the balancer now serves ${backendsIn(file.content).join(", ")}`);
  }

  /** It must never be chosen as the source of a connection. */
  async #keepLocalAddress(address: string | undefined): Promise<void> {
    const former = this.gateway?.localAddress;
    if (former && former !== address) await run(this.#host, ["ip", "address", "flush", "dev", "lo", "to", former]);
    if (address && address !== this.#addedAddress) {
      const unchosen = familyOf(address) === 4 ? ["scope", "host"] : ["preferred_lft", "0"];
      await run(this.#host, ["ip", "address", "replace", address, "dev", "lo", ...unchosen]);
    }
    this.#addedAddress = address;
  }
}

/** While DNS is away, the addresses that it last gave stay. */
async function fileFor(gateway: Gateway, known: readonly string[]): Promise<HostFile> {
  const found = await lookup(gateway.host, { all: true }).catch(() => undefined);
  return gatewayBalancerFile(gateway, found?.map(({ address }) => address) ?? known);
}
