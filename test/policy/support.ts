// Seeded clusters, what the NetworkPolicy API's documentation says of them, and a reader of the compiled rules.
import { BlockList, isIP } from "node:net";
import fc from "fast-check";
import { memoized } from "../../src/memoized.ts";
import { chainsOf } from "../../src/policy/chains.ts";
import { compile } from "../../src/policy/compile.ts";
import { summarisePod, summarisePolicy } from "../../src/policy/objects.ts";
import { decodePeerSet } from "../../src/policy/peer-sets.ts";
import { PeerSets, queriesIn } from "../../src/policy/publisher.ts";
import { endpointsOf } from "../../src/policy/sandbox.ts";

const some = (item, maxLength = 2) => fc.array(item, { maxLength });
const [key, value] = [fc.constantFrom("app", "tier"), fc.constantFrom("a", "b")];
export const labels = fc.dictionary(key, value, { noNullPrototype: true });
export const namespaceNames = ["one", "two"];

const expression = fc.oneof(
  fc.record({ key, operator: fc.constantFrom("In", "NotIn"), values: fc.uniqueArray(value, { minLength: 1 }) }),
  fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
);
const selector = fc.oneof(
  fc.constant({}),
  fc.record({ matchLabels: labels }),
  fc.record({ matchExpressions: some(expression) }),
);

/** `blocks` are ipBlocks, and `protocols` those that the test can send. */
export function policyArbitrary(blocks, protocols) {
  const peer = fc.oneof(
    fc.record({ podSelector: selector }),
    fc.record({ namespaceSelector: selector }),
    fc.record({ podSelector: selector, namespaceSelector: selector }),
    fc.record({ ipBlock: fc.constantFrom(...blocks) }),
  );
  const ports = [{}, { port: 80 }, { port: 81 }, { port: 81, endPort: 82 }, { port: "web" }, { port: "admin" }];
  const port = fc
    .tuple(fc.constantFrom(...protocols), fc.constantFrom(...ports))
    .map(([protocol, rest]) => ({ protocol, ...rest }));
  const rules = (side) => some(fc.record({ [side]: some(peer), ports: some(port) }));
  const policyTypes = fc.constantFrom(["Ingress"], ["Egress"], ["Ingress", "Egress"]);
  return fc.record({
    metadata: fc.record({ name: fc.constant("policy"), namespace: fc.constantFrom(...namespaceNames) }),
    spec: fc.record({ podSelector: selector, policyTypes, ingress: rules("from"), egress: rules("to") }),
  });
}

const family = (address) => `ipv${isIP(address.split("/")[0])}`;

const remembered = (test) => {
  const known = memoized((first) => memoized((second) => test(first, second)));
  return (first, second) => known(first)(second);
};

const inCidr = remembered((cidr, address) => {
  const list = new BlockList();
  list.addSubnet(cidr.split("/")[0], Number(cidr.split("/")[1]), family(cidr));
  return family(cidr) === family(address) && list.check(address, family(address));
});

function selects({ matchLabels = {}, matchExpressions = [] }, own = {}) {
  const tests = {
    In: ({ key: name, values }) => values.includes(own[name]),
    NotIn: ({ key: name, values }) => !values.includes(own[name]),
    Exists: ({ key: name }) => name in own,
    DoesNotExist: ({ key: name }) => !(name in own),
  };
  return (
    Object.entries(matchLabels).every(([name, wanted]) => own[name] === wanted) &&
    matchExpressions.every((each) => tests[each.operator](each))
  );
}

/** The plain evaluator. It reads the API's own objects, and shares no code with keeladm. */
export function allows({ pods, namespaces, policies }, { from, to, protocol, port }) {
  const podAt = (address) => pods.find(({ status }) => status.podIPs.some(({ ip }) => ip === address));
  const isPeer = (peer, policy, address) => {
    if (peer.ipBlock)
      return inCidr(peer.ipBlock.cidr, address) && !peer.ipBlock.except?.some((cidr) => inCidr(cidr, address));
    const { namespace, labels: own } = podAt(address)?.metadata ?? {};
    if (namespace === undefined) return false;
    const inNamespace = peer.namespaceSelector
      ? selects(peer.namespaceSelector, namespaces[namespace])
      : namespace === policy.metadata.namespace;
    return inNamespace && selects(peer.podSelector ?? {}, own);
  };
  const isPort = (wanted) => {
    if (wanted.protocol !== protocol) return false;
    if (typeof wanted.port !== "string")
      return !wanted.port || (wanted.port <= port && port <= (wanted.endPort ?? wanted.port));
    const declared = podAt(to)?.spec.containers.flatMap(({ ports = [] }) => ports) ?? [];
    return declared.some(
      (each) => each.name === wanted.port && each.protocol === protocol && each.containerPort === port,
    );
  };
  const passes = (type, own, other, side) => {
    const pod = podAt(own);
    const applying = policies.filter(
      ({ metadata, spec }) =>
        metadata.namespace === pod?.metadata.namespace &&
        spec.policyTypes.includes(type) &&
        selects(spec.podSelector, pod.metadata.labels),
    );
    const fits = (policy) => (rule) =>
      (!rule[side]?.length || rule[side].some((peer) => isPeer(peer, policy, other))) &&
      (!rule.ports?.length || rule.ports.some(isPort));
    return applying.length === 0 || applying.some((policy) => policy.spec[type.toLowerCase()]?.some(fits(policy)));
  };
  return from === to || (passes("Egress", from, to, "to") && passes("Ingress", to, from, "from"));
}

export const viewOf = ({ pods, namespaces, policies }, published = new Map()) => ({
  queries: queriesIn(policies.map(summarisePolicy)),
  pods: pods.flatMap((pod) => summarisePod(pod) ?? []),
  namespaces: new Map(Object.entries(namespaces)),
  published,
});

export const publishedFor = (cluster) =>
  new Map([...new PeerSets().due(viewOf(cluster))].map(({ name, text }) => [name, text]));

/** From what that node may read alone. */
export function rulesOn(node, cluster, sets = publishedFor(cluster), sandboxes = []) {
  const own = cluster.pods.filter(({ spec }) => spec.nodeName === node).flatMap((pod) => summarisePod(pod) ?? []);
  return compile(cluster.policies.map(summarisePolicy), endpointsOf(sandboxes, own), (name) =>
    decodePeerSet(sets.get(name)),
  );
}

const inRange = remembered((range, address) => {
  if (range.includes("/")) return inCidr(range, address);
  const [first, last = first] = range.split("-");
  const list = new BlockList();
  list.addRange(first, last, family(first));
  return family(first) === family(address) && list.check(address, family(address));
});

/** What the forward hooks do with a connection's first packet. It throws for a rule that it does not understand. */
export function forwards({ inet }, packet) {
  const chains = chainsOf(inet);
  const matchers = [
    [/^ip6? ([sd])addr (\S+) /, (side, range) => inRange(range, side === "s" ? packet.from : packet.to)],
    [/^meta l4proto (\w+) /, (name) => name.toUpperCase() === packet.protocol],
    [
      /^(\w+) dport (\d+)(?:-(\d+))? /,
      (name, low, high = low) => name.toUpperCase() === packet.protocol && low <= packet.port && packet.port <= high,
    ],
    [/^(ct state|icmpv6 type) \S+ /, () => false],
  ];
  const verdictOf = (rule) => {
    for (const [pattern, holds] of matchers) {
      const [found, ...groups] = pattern.exec(rule) ?? [];
      if (found) return holds(...groups) ? verdictOf(rule.slice(found.length)) : undefined;
    }
    const [, verdict, target] = /^(?:(accept|drop|return)|jump (\S+)(?: comment "[^"]*")?)$/.exec(rule);
    return verdict ?? walk(target);
  };
  const walk = (name) => {
    for (const rule of chains.get(name).rules()) {
      const verdict = verdictOf(rule);
      if (verdict) return verdict === "return" ? undefined : verdict;
    }
    return undefined;
  };
  return inet.filter(({ at }) => at.startsWith("forward")).every(({ root }) => walk(root.name) !== "drop");
}
