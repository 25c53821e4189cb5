// What one NetworkPolicy allows, as a chain. It accepts a packet, or returns it to the pod's next policy.
import ipaddr from "ipaddr.js";
import { memoized } from "../memoized.ts";
import { familyOf } from "../spec/cidr.ts";
import { chain, chainName, type Chain, type Step } from "./chains.ts";
import { portsNamed, type Direction, type IpBlock, type Peer, type Pod, type Policy, type Port } from "./objects.ts";
import { isNamed, nameOfQuery, queryOf, type PeerQuery, type PeerSet } from "./peer-sets.ts";

export type Side = "saddr" | "daddr";

/** For an address, a range or a CIDR. */
export const addressMatch = (side: Side, text: string): string =>
  `${familyOf(text) === 4 ? "ip" : "ip6"} ${side} ${text}`;

function portMatch({ protocol, port, endPort }: Port): string {
  if (port === undefined) return `meta l4proto ${protocol.toLowerCase()}`;
  return `${protocol.toLowerCase()} dport ${port}${endPort !== undefined && endPort !== port ? `-${endPort}` : ""}`;
}

/** The API server accepts bits beyond the prefix, and zeros before a number, which it reads as decimal. */
function plainCidr(cidr: string): string {
  const [address, bits] = ipaddr.parseCIDR(cidr.replace(/(?<!\w)0+(?=\d)/g, ""));
  const mask = (address instanceof ipaddr.IPv4 ? ipaddr.IPv4 : ipaddr.IPv6)
    .subnetMaskFromPrefixLength(bits)
    .toByteArray();
  const start = ipaddr.fromByteArray(address.toByteArray().map((byte, index) => byte & (mask[index] ?? 0)));
  return `${start.toNormalizedString()}/${bits}`;
}

/** With no `target`, it accepts. */
function blockChain({ cidr, except = [] }: IpBlock, side: Side, target?: Chain): Chain {
  const match = addressMatch(side, plainCidr(cidr));
  const exceptions = except.map((range) => `${addressMatch(side, plainCidr(range))} return`);
  return chain("block", [...exceptions, target ? { match, target } : `${match} accept`]);
}

/** A packet is compared with each node's span of addresses, and then with the few of one node. */
function addressesChain(groups: readonly string[], side: Side): Chain {
  const rulesOf = (group: string): string[] => group.split(" ").map((range) => `${addressMatch(side, range)} accept`);
  const steps = groups.flatMap((group): Step[] => {
    if (!group.includes(" ")) return rulesOf(group);
    const last = group.slice(Math.max(group.lastIndexOf(" "), group.lastIndexOf("-")) + 1);
    const match = addressMatch(side, `${group.slice(0, group.search(/[ -]/))}-${last}`);
    return [{ match, target: { name: chainName("node", side + group), rules: () => rulesOf(group), targets: [] } }];
  });
  return chain("peers", steps);
}

const always = (target: Chain): Step => ({ match: "", target });

/** Returns a function, since many policies and pods share each set of peers. A set that is not published yet is empty. */
export function policyChains(
  peerSet: (name: string) => PeerSet | undefined,
): (policy: Policy, direction: Direction, pod: Pod) => Chain {
  const chainsBySide = memoized((side: Side) =>
    memoized((name: string) =>
      Object.entries(peerSet(name)?.addresses ?? {}).map(([port, groups]) => ({
        port,
        target: addressesChain(groups, side),
      })),
    ),
  );
  const lookUp = (query: PeerQuery, side: Side): { port: string; target: Chain }[] =>
    chainsBySide(side)(nameOfQuery(query));

  function toNamedPort(policy: Policy, peer: Peer | undefined, named: Port): Step[] {
    const steps = lookUp(queryOf(policy, peer, named), "daddr").map(({ port, target }) => ({
      match: portMatch({ protocol: named.protocol, port }),
      target,
    }));
    return peer?.ipBlock ? [always(blockChain(peer.ipBlock, "daddr", chain("ports", steps)))] : steps;
  }

  function stepsOf(policy: Policy, peers: readonly Peer[], ports: readonly Port[] | "all", side: Side): Step[] {
    const conditions = ports === "all" ? [""] : ports.map(portMatch);
    if (peers.length === 0 || conditions.length === 0) return conditions.map((match) => `${match} accept`.trimStart());
    const targets = peers.flatMap((peer) =>
      peer.ipBlock ? blockChain(peer.ipBlock, side) : lookUp(queryOf(policy, peer), side).map(({ target }) => target),
    );
    const target = chain("rule", targets.map(always));
    return conditions.map((match) => ({ match, target }));
  }

  const egressChain = memoized((policy: Policy): Chain => {
    const steps = (policy.egress ?? []).flatMap(({ peers, ports }) => [
      ...stepsOf(policy, peers, ports.length === 0 ? "all" : ports.filter((port) => !isNamed(port)), "daddr"),
      ...ports
        .filter(isNamed)
        .flatMap((port) => (peers.length > 0 ? peers : [undefined]).flatMap((peer) => toNamedPort(policy, peer, port))),
    ]);
    return chain("policy", steps);
  });

  function ingressChain(policy: Policy, pod: Pod): Chain {
    const numbered = (each: Port): Port[] =>
      isNamed(each) ? portsNamed(pod, each).map((port) => ({ protocol: each.protocol, port })) : [each];
    const steps = (policy.ingress ?? []).flatMap(({ peers, ports }) =>
      stepsOf(policy, peers, ports.length === 0 ? "all" : ports.flatMap(numbered), "saddr"),
    );
    return chain("policy", steps);
  }

  return (policy, direction, pod) => (direction === "egress" ? egressChain(policy) : ingressChain(policy, pod));
}
