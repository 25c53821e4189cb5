// The rules of one node.
import { groupBy } from "../group-by.ts";
import { familyOf } from "../spec/cidr.ts";
import { chain, noRules, type Chain, type Ruleset, type Step } from "./chains.ts";
import { matches, type Direction, type Pod, type Policy } from "./objects.ts";
import type { PeerSet } from "./peer-sets.ts";
import { addressMatch, policyChains } from "./policy-chain.ts";

/** A pod's place on this node's bridge. */
export interface Endpoint {
  readonly namespace: string;
  readonly addresses: readonly string[];
  /** Its port on the bridge. Not known of a pod that started before the plugin was there. */
  readonly link?: string | undefined;
  /** Missing if the API has no such pod. */
  readonly pod: Pod | undefined;
}

const closed = chain("pod", ["drop"]);

// IPv6's counterpart of ARP.
const neighbourDiscovery = ["nd-neighbor-solicit", "nd-neighbor-advert"].map((type) => `icmpv6 type ${type} accept`);

export function compile(
  policies: readonly Policy[],
  endpoints: readonly Endpoint[],
  peerSet: (name: string) => PeerSet | undefined,
): Ruleset {
  if (policies.length === 0) return noRules;
  const [byNamespace, chainOf] = [groupBy(policies, ({ namespace }) => namespace), policyChains(peerSet)];

  /** `undefined` if no policy isolates it. */
  function podChain({ namespace, pod }: Endpoint, direction: Direction): Chain | undefined {
    const candidates = (byNamespace.get(namespace) ?? []).filter((policy) => policy[direction]);
    if (!pod) return candidates.length > 0 ? closed : undefined;
    const steps = candidates
      .filter(({ pods }) => matches(pods, pod.labels))
      .map((policy): Step => ({
        match: "",
        target: chainOf(policy, direction, pod),
        comment: `${namespace}/${policy.name}`,
      }));
    return steps.length > 0 ? chain("pod", [...steps, "drop"]) : undefined;
  }

  const isolatedFor = (direction: Direction): Isolated[] =>
    endpoints.flatMap((endpoint) => {
      const target = podChain(endpoint, direction);
      return target ? { ...endpoint, target } : [];
    });
  const isolated = { egress: isolatedFor("egress"), ingress: isolatedFor("ingress") };
  const [egress, ingress] = [dispatch("egress", isolated.egress), dispatch("ingress", isolated.ingress)];
  return {
    // Each direction has a hook of its own, since `accept` ends only that one. A Service's address is translated by then.
    inet: [
      { name: "from-pods", at: "forward priority -2", root: egress },
      { name: "from-pods-to-node", at: "input priority -2", root: egress },
      { name: "to-pods", at: "forward priority -1", root: ingress },
    ],
    bridge: [
      { name: "from-pods", at: "prerouting priority -200", root: byLink("iifname", endpoints, sendsAsItself) },
      { name: "to-pods", at: "postrouting priority -200", root: byLink("oifname", isolated.ingress, receivesAsItself) },
    ],
  };
}

interface Isolated extends Endpoint {
  readonly target: Chain;
}

/** Only a connection's first packet gets beyond the first rule. A pod can always reach itself through a Service. */
function dispatch(direction: Direction, isolated: readonly Isolated[]): Chain {
  const steps = isolated.flatMap(({ addresses, target }) =>
    addresses.flatMap((address): Step[] => [
      `${addressMatch("saddr", address)} ${addressMatch("daddr", address)} accept`,
      { match: addressMatch(direction === "egress" ? "saddr" : "daddr", address), target },
    ]),
  );
  return chain(direction, ["ct state established,related accept", ...neighbourDiscovery, ...steps]);
}

function byLink(
  key: string,
  endpoints: readonly Endpoint[],
  rulesOf: (addresses: readonly string[]) => string[],
): Chain {
  const steps = endpoints.flatMap(({ link, addresses }): Step[] =>
    link === undefined ? [] : [{ match: `${key} "${link}"`, target: chain("link", rulesOf(addresses)) }],
  );
  return chain(key, steps);
}

// Without its reports, a bridge would not pass a pod the multicast in which its neighbours ask for it.
const linkControl = [
  ...neighbourDiscovery,
  "icmpv6 type mld2-listener-report accept",
  "icmpv6 type mld-listener-query accept",
];

/** Policies go by addresses, so no pod may take another's. Nor may it get round them by IPv6's link-local ones. */
const sendsAsItself = (addresses: readonly string[]): string[] => [
  ...addresses.flatMap((address) => [
    `${addressMatch("saddr", address)} accept`,
    ...(familyOf(address) === 4 ? [`arp saddr ip ${address} accept`] : []),
  ]),
  ...linkControl,
  "drop",
];

/** A broadcast would reach an isolated pod past the rules for its address. */
const receivesAsItself = (addresses: readonly string[]): string[] => [
  ...addresses.map((address) => `${addressMatch("daddr", address)} accept`),
  "ether type arp accept",
  ...linkControl,
  "drop",
];
