import { readFile, writeFile } from "node:fs/promises";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import type { Argv, Host } from "../../clients/host/host.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { KeeladmError, unlessMissing } from "../../errors.ts";
import type { Endpoint } from "../../spec/cluster.ts";
import type { LocalState } from "./state.ts";

// 198.18.0.0/15 is set aside for test networks (RFC 2544).
export const addressOf = (subnet: number, number: number): string => `198.18.${subnet}.${number}`;
export const firstHostNumber = 11;
const switchNumber = 1;
const machineNumber = 254;

export const cableName = (number: number): string => `host${number}`;
const linkName = (subnet: number): string => `keeladm${subnet}`;

/** Fixed, so that neighbours' ARP entries stay right when a host boots again. */
export function hardwareAddress(subnet: number, number: number): string {
  return `02:6b:65:65:${[subnet, number].map((byte) => byte.toString(16).padStart(2, "0")).join(":")}`;
}

/** Starts at random, so that two clusters made at the same moment under different home folders do not collide. */
export function freeSubnet(reserved: readonly number[]): number {
  const inUse = Object.values(networkInterfaces()).flatMap((entries = []) => entries.map(({ address }) => address));
  const free = Array.from({ length: 255 }, (_, index) => index + 1).filter(
    (subnet) => !reserved.includes(subnet) && !inUse.some((address) => address.startsWith(`198.18.${subnet}.`)),
  );
  const subnet = free[Math.floor(Math.random() * free.length)];
  if (subnet === undefined)
    throw new KeeladmError("every network for local hosts is in use; remove a cluster with `keeladm down`");
  return subnet;
}

/**
 * One cluster's network: a bridge in a namespace of its own, where this machine's firewall does not see the traffic
 * between hosts. This machine is plugged in like one more host. The hosts' gateway is the bridge, which leads nowhere.
 */
export class Switch {
  /** The path of the bridge's network namespace. */
  readonly namespace: string;
  readonly #machine: Host;
  readonly #subnet: number;
  readonly #natTable: string;

  constructor(machine: Host, folder: string, { id, subnet }: LocalState) {
    this.#machine = machine;
    this.namespace = join(folder, "network");
    this.#subnet = subnet;
    this.#natTable = `keeladm-${id}`;
  }

  /** Runs a command in the bridge's namespace, where each host's cable is the link `host<number>`. */
  inside(argv: Argv): Argv {
    return ["nsenter", `--net=${this.namespace}`, ...argv];
  }

  async create(): Promise<void> {
    const link = linkName(this.#subnet);
    if (await this.#succeeds(this.inside(["ip", "address", "show", "ready"]))) return;
    await this.remove();
    await writeFile(this.namespace, "");
    // Not `ip netns`, which would leave /run/netns mounted for good.
    await run(this.#machine, ["unshare", `--net=${this.namespace}`, "true"]);
    await run(this.#machine, [
      "ip",
      "link",
      "add",
      link,
      "type",
      "veth",
      "peer",
      "name",
      "uplink",
      "netns",
      this.namespace,
    ]);
    await unlessMissing(writeFile(`/proc/sys/net/ipv6/conf/${link}/disable_ipv6`, "1"));
    await this.#ip(
      ["ip"],
      [`address add ${addressOf(this.#subnet, machineNumber)}/24 dev ${link}`, `link set ${link} up`],
    );
    // The gateway refuses every DNS query. Under the usual rate limit, some would wait five seconds for that answer.
    await run(this.#machine, this.inside(["sh", "-c", "echo 0 >/proc/sys/net/ipv4/icmp_ratemask"]));
    await this.#ip(this.inside(["ip"]), [
      `link add bridge0 address ${hardwareAddress(this.#subnet, switchNumber)} up type bridge`,
      `address add ${addressOf(this.#subnet, switchNumber)}/24 dev bridge0`,
      "link set uplink master bridge0 up",
      "link property add dev bridge0 altname ready",
    ]);
  }

  /** Changes only this cluster's own link and table. Whether the machine forwards at all is its owner's choice. */
  async setRouteOut(enabled: boolean): Promise<void> {
    if (enabled && (await readFile("/proc/sys/net/ipv4/ip_forward", "utf8")).trim() !== "1") {
      throw new KeeladmError("a route out needs this machine to forward packets, and it does not", {
        hint: "keeladm leaves global settings alone. To allow it: sysctl net.ipv4.ip_forward=1",
      });
    }
    await writeFile(`/proc/sys/net/ipv4/conf/${linkName(this.#subnet)}/forwarding`, enabled ? "1" : "0");
    await this.#removeNat();
    if (!enabled) return;
    const rule = `ip saddr ${addressOf(this.#subnet, 0)}/24 oifname != "${linkName(this.#subnet)}" masquerade`;
    const table = `table ip ${this.#natTable} { chain out { type nat hook postrouting priority srcnat; ${rule}; }; }`;
    await run(this.#machine, ["nft", "-f", "-"], { input: table });
  }

  /**
   * Lets this switch's hosts reach one port of a host on `other`, as a hosted cluster's workers must reach its gateway. Nothing
   * else passes, and no connection the other way. Only the two switches' own namespaces change.
   */
  async openWayTo(other: Switch, { host, port }: Endpoint): Promise<void> {
    const [near, far] = ["gateway0", `tenant${this.#subnet}`];
    if (await this.#succeeds(this.inside(["ip", "link", "show", `${near}-ready`]))) return;
    await attempt(this.#machine, this.inside(["ip", "link", "delete", near]));
    const rules = [
      `oifname ${near} ip daddr ${host} tcp dport ${port} accept`,
      `iifname ${near} ip saddr ${host} tcp sport ${port} tcp flags & (syn | ack) != syn accept`,
      `oifname ${near} drop`,
      `iifname ${near} drop`,
    ];
    const table = `table ip way {}; delete table ip way; table ip way { chain across { type filter hook forward priority filter; ${rules.join("; ")}; }; }`;
    await run(this.#machine, this.inside(["nft", "-f", "-"]), { input: table });
    await this.#ip(this.inside(["ip"]), [`link add ${near} up type veth peer name ${far} netns ${other.namespace}`]);
    for (const [end, link, beyond] of [
      [other, far, this],
      [this, near, other],
    ] as const) {
      const route = `${addressOf(beyond.#subnet, 0)}/24 via ${beyond.gateway(false)} dev ${link} onlink`;
      await this.#ip(end.inside(["ip"]), [`link set ${link} up`, `route replace ${route}`]);
      await run(this.#machine, end.inside(["sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward"]));
    }
    await this.#ip(this.inside(["ip"]), [`link property add dev ${near} altname ${near}-ready`]);
  }

  gateway(routeOut: boolean): string {
    return addressOf(this.#subnet, routeOut ? machineNumber : switchNumber);
  }

  async plugIn(number: number, pid: number, routeOut: boolean): Promise<void> {
    await this.#ip(this.inside(["ip"]), [
      `link add ${cableName(number)} up master bridge0 type veth peer name eth0 address ${hardwareAddress(this.#subnet, number)} netns ${pid}`,
    ]);
    await this.#ip(
      ["nsenter", `--target=${pid}`, "--net", "ip"],
      [
        "link set lo up",
        "link set eth0 up",
        `address add ${addressOf(this.#subnet, number)}/24 dev eth0`,
        `route add default via ${this.gateway(routeOut)}`,
      ],
    );
  }

  /** A virtual machine's cable, which only `owner` can open. */
  async addTap(number: number, owner: number): Promise<void> {
    await this.#ip(this.inside(["ip"]), [
      `tuntap add ${cableName(number)} mode tap user ${owner} vnet_hdr`,
      `link set ${cableName(number)} up master bridge0`,
    ]);
  }

  /** The kernel would remove a dead host's cable too, but in its own time. */
  async unplug(number: number): Promise<void> {
    await attempt(this.#machine, this.inside(["ip", "link", "delete", cableName(number)]));
  }

  async remove(): Promise<void> {
    await this.#removeNat();
    if (!(await this.#succeeds(this.inside(["true"])))) return;
    // Deleted from this end, since after a reboot the other end's name may be another cluster's.
    await attempt(this.#machine, this.inside(["ip", "link", "delete", "uplink"]));
    await run(this.#machine, ["umount", this.namespace]);
  }

  async #removeNat(): Promise<void> {
    await attempt(this.#machine, ["nft", "delete", "table", "ip", this.#natTable]);
  }

  async #succeeds(argv: Argv): Promise<boolean> {
    return (await attempt(this.#machine, argv)).status === 0;
  }

  async #ip(ip: Argv, commands: readonly string[]): Promise<void> {
    await run(this.#machine, [...ip, "-batch", "-"], { input: `${commands.join("\n")}\n` });
  }
}
