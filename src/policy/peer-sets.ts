// A node may not read other nodes' pods. So a control plane publishes the addresses that each selector stands for.
import ipaddr from "ipaddr.js";
import { digestOf } from "../clients/host/files.ts";
import type { TextMap } from "../clients/kube/objects.ts";
import { groupBy } from "../group-by.ts";
import { decodeRecord } from "../stored.ts";
import { matches, portsNamed, type Peer, type Pod, type Policy, type Port, type Selector } from "./objects.ts";

/** Has a ConfigMap for each set, by the name of its query. */
export const peersNamespace = "keeladm-policy";
export const peerSetsPath = `/api/v1/namespaces/${peersNamespace}/configmaps`;
export const peerSetKey = "peers.json";
export const isPeerSet = (name: string): boolean => name.startsWith("peers-");

export interface PeerQuery {
  /** One by its name, or those that a selector picks. */
  readonly namespaces: string | Selector;
  readonly pods: Selector;
  /** Asks for those that have a port of this name. */
  readonly port?: Port | undefined;
}

/**
 * By the number of the named port, or else under `any`. Each text has the addresses of one node's usual range, as `A B-C D`.
 * So a pod that comes or goes changes one short text.
 */
export interface PeerSet {
  readonly addresses: Readonly<Record<string, readonly string[]>>;
}

/** Its texts end up in nft's input. One that is not as keeladm writes it allows nothing. */
export function decodePeerSet(text: string | undefined): PeerSet | undefined {
  try {
    const { addresses } = decodeRecord<PeerSet>(text ?? "", "a set of peers");
    const isPlain = ([port, groups]: [string, readonly string[]]): boolean =>
      /^(any|\d+)$/.test(port) && groups.every((group) => /^[\da-f.: -]+$/.test(group));
    return Object.entries(addresses).every(isPlain) ? { addresses } : undefined;
  } catch {
    return undefined;
  }
}

export const nameOfQuery = (query: PeerQuery): string => `peers-${digestOf(query).slice(0, 24)}`;

/** An `ipBlock`, or no peer at all, asks for every pod. Only a named port has a use for that. */
export function queryOf(policy: Policy, peer: Peer | undefined, port?: Port): PeerQuery {
  const { podSelector, namespaceSelector } = peer ?? {};
  return { namespaces: namespaceSelector ?? (podSelector ? policy.namespace : {}), pods: podSelector ?? {}, port };
}

export const isNamed = ({ port }: Port): boolean => typeof port === "string";

/** An ingress rule's named ports are those of a node's own pods, and an egress rule's those of its peers. */
export function queriesOf(policy: Policy): PeerQuery[] {
  const selectors = (peers: readonly Peer[]): PeerQuery[] =>
    peers.flatMap((peer) => (peer.ipBlock ? [] : queryOf(policy, peer)));
  return [
    ...(policy.ingress ?? []).flatMap(({ peers }) => selectors(peers)),
    ...(policy.egress ?? []).flatMap(({ peers, ports }) => [
      ...(ports.length > 0 && ports.every(isNamed) ? [] : selectors(peers)),
      ...ports
        .filter(isNamed)
        .flatMap((port) => (peers.length > 0 ? peers : [undefined]).map((peer) => queryOf(policy, peer, port))),
    ]),
  ];
}

/** By the namespace's name. */
export type NamespaceLabels = ReadonlyMap<string, TextMap>;

export function isAnswerTo({ namespaces, pods }: PeerQuery, pod: Pod, labels: NamespaceLabels): boolean {
  if (typeof namespaces === "string") return pod.namespace === namespaces && matches(pods, pod.labels);
  // A namespace that has not been seen yet must not pass for one with no labels.
  const own = labels.get(pod.namespace);
  return own !== undefined && matches(pods, pod.labels) && matches(namespaces, own);
}

export interface PodAddress {
  readonly pod: Pod;
  readonly text: string;
  /** Its /24 or /64, and its place in that. */
  readonly group: string;
  readonly offset: bigint;
}

/** In their order, in which `answer` takes them. */
export function addressesOf(pods: Iterable<Pod>): PodAddress[] {
  const all = [...pods].flatMap((pod) =>
    pod.addresses.map((given): PodAddress => {
      const address = ipaddr.process(given);
      const hex = Buffer.from(address.toByteArray()).toString("hex");
      const split = address.kind() === "ipv4" ? 6 : 16;
      return { pod, text: address.toString(), group: hex.slice(0, split), offset: BigInt(`0x${hex.slice(split)}`) };
    }),
  );
  return all.sort((a, b) => (a.group === b.group ? Number(a.offset - b.offset) : a.group < b.group ? -1 : 1));
}

export function answer(query: PeerQuery, addresses: readonly PodAddress[], labels: NamespaceLabels): PeerSet {
  const chosen = addresses.filter(({ pod }) => isAnswerTo(query, pod, labels));
  const { port } = query;
  if (!port) return { addresses: { any: inGroups(chosen) } };
  const withPorts = chosen.flatMap((address) => portsNamed(address.pod, port).map((number) => ({ number, address })));
  const byPort = [...groupBy(withPorts, ({ number }) => number)];
  return {
    addresses: Object.fromEntries(
      byPort.map(([number, each]) => [number, inGroups(each.map(({ address }) => address))]),
    ),
  };
}

function inGroups(addresses: readonly PodAddress[]): string[] {
  const follows = (a: PodAddress | undefined, b: PodAddress | undefined): boolean =>
    a !== undefined && b !== undefined && b.offset - a.offset === 1n;
  return [...groupBy(addresses, ({ group }) => group).values()].map((all) => {
    // Two pods can show one address, and an older nft refuses a range that ends where it starts.
    const group = all.filter(({ offset }, index) => offset !== all[index - 1]?.offset);
    const parts = group.map((address, index) => {
      if (!follows(group[index - 1], address)) return ` ${address.text}`;
      return follows(address, group[index + 1]) ? "" : `-${address.text}`;
    });
    return parts.join("").trimStart();
  });
}
