import { sha256 } from "../../../clients/host/files.ts";
import { ports } from "../../../kubeadm/paths.ts";
import { familyOf, isPlainAddress, type Family } from "../../../spec/cidr.ts";
import type { Cni } from "../../../spec/cluster.ts";

/** What a node's firewall must let through. It is kept on the node, for its agent. */
export interface FirewallSettings {
  readonly cni: Cni["name"];
  readonly podCIDRs: readonly string[];
  readonly controlPlane: boolean;
  /** Set with `network.loadBalancer`. */
  readonly metallb?: true;
  readonly virtualIps: readonly string[];
  /** The addresses that each of the file's nodes sends from, by its name. */
  readonly nodes: Readonly<Record<string, readonly string[]>>;
  /** Whether anyone may reach the API and the node ports. */
  readonly public: boolean;
}

export const hooks = ["input", "forward", "output"] as const;
export type Hook = (typeof hooks)[number];
/** The rules of `nodes` are those that only the cluster's nodes are sent to. */
export type RuleList = Hook | "nodes";

/** Accepts what matches all of its parts. */
export interface Rule {
  readonly from?: string;
  readonly to?: string;
  /** By number, unless it has ports. */
  readonly protocol?: "tcp" | "udp" | number;
  /** One, or a range such as `2379-2380`. */
  readonly ports?: string;
  readonly connection?: "established" | "translated";
  /** Accepts only what the rules of `nodes` do. */
  readonly asNode?: true;
}

export type Openings = Readonly<Record<RuleList, readonly Rule[]>>;

const tcp = (range: number | string): Rule => ({ protocol: "tcp", ports: `${range}` });
const udp = (range: number | string): Rule => ({ protocol: "udp", ports: `${range}` });
const [icmp, ipInIp, esp, icmpV6, vrrp] = [1, 4, 50, 58, 112];
/** Speakers that cannot hear each other all answer for the same address. */
const memberlist = [tcp(7946), udp(7946)];
const wireGuard = udp("51820-51821");
/** A node port is translated before it is filtered, whatever its number. These are for kube-proxy's health checks. */
const nodePorts = "30000-32767";

/** For every mode that a chart's values can choose. Nothing is known of a plugin that the user brings. */
const pluginRules: Readonly<Record<Cni["name"], readonly Rule[]>> = {
  bridge: [],
  flannel: [udp(8472), wireGuard],
  calico: [udp(4789), tcp(5473), tcp(179), { protocol: ipInIp }, wireGuard],
  cilium: [
    udp(8472),
    udp(6081),
    udp(51871),
    tcp(4240),
    tcp(4244),
    ...[icmp, icmpV6, esp].map((protocol) => ({ protocol })),
  ],
  none: [],
};

/** A Node says what its addresses are, so they are anyone's text. */
export const addressesIn = ({ nodes }: Pick<FirewallSettings, "nodes">, peers: readonly string[] = []): string[] =>
  [...new Set([...Object.values(nodes).flat(), ...peers])].filter(isPlainAddress).sort();

/** `peers` are the addresses of nodes that the file need not list. */
export function openingsFor(settings: FirewallSettings, peers: readonly string[] = []): Openings {
  const { cni, podCIDRs, controlPlane, virtualIps } = settings;
  const addresses = addressesIn(settings, peers);
  const api = controlPlane ? [tcp(ports.api)] : [];
  const advertisements = virtualIps.length > 0 ? [{ protocol: vrrp }] : [];
  const podsOf = (address: string): string[] => podCIDRs.filter((range) => familyOf(range) === familyOf(address));
  return {
    nodes: [
      ...api,
      ...(controlPlane ? [tcp(`${ports.etcdClient}-${ports.etcdPeer}`)] : []),
      tcp(ports.kubelet),
      ...advertisements,
      ...pluginRules[cni],
      ...(settings.metallb ? memberlist : []),
    ],
    input: [
      ...(settings.public ? [...api, tcp(nodePorts), udp(nodePorts)] : []),
      ...podCIDRs.map((from) => ({ from })),
      // VRRP for IPv6 is sent from a link's own address, which no router passes on.
      ...(virtualIps.some((address) => familyOf(address) === 6) ? [{ from: "fe80::/10", protocol: vrrp }] : []),
      ...addresses.map((from): Rule => (cni === "none" ? { from } : { from, asNode: true })),
    ],
    forward: [
      ...podCIDRs.flatMap((range): Rule[] => [
        { from: range },
        { to: range, connection: "established" },
        ...(settings.public ? [{ to: range, connection: "translated" } as const] : []),
      ]),
      ...addresses.flatMap((from) => podsOf(from).map((to) => ({ from, to }))),
    ],
    output: [...advertisements, ...[...podCIDRs, ...virtualIps, ...addresses].map((to) => ({ to }))],
  };
}

export function familyOfRule({ from, to }: Rule): Family | undefined {
  const address = from ?? to;
  return address === undefined ? undefined : familyOf(address);
}

/** Each rule carries this as its comment, since every firewall and version prints a rule in its own way. */
export const markOf = (list: string, rule: Rule): string =>
  `keeladm:${sha256(JSON.stringify([list, rule])).slice(0, 10)}`;

export const marksIn = (text: string): string[] => text.match(/keeladm:[0-9a-f]{10}/g) ?? [];

/** Whether a firewall has all that is `wanted`, and if it is to be `exact`, nothing else. */
export function hasMarks(found: readonly string[], wanted: readonly string[], exact: boolean): boolean {
  const present = new Set(found);
  return wanted.every((mark) => present.has(mark)) && (!exact || found.length === wanted.length);
}
