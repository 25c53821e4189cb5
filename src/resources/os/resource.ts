import { onHost, type Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import type { Facts } from "../../node/facts.ts";
import { contains } from "../../spec/cidr.ts";
import type { Cluster } from "../../spec/cluster.ts";
import {
  hasJoined,
  isAdopted,
  isReached,
  isUnseen,
  reachedNodes,
  type ClusterState,
  type KnownNode,
  type ListedNode,
  type ReachedNode,
} from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import { osChanges, type OsChange } from "./changes.ts";
import { configureOs } from "./configure.ts";
import type { FirewallSettings } from "./firewall/openings.ts";

const virtualIpsOn = (node: KnownNode, { api }: Cluster): readonly string[] =>
  isControlPlane(node) ? (api.loadBalancer?.keepalived?.addresses ?? []) : [];

/** Beside its own, the kernel sends from a network's first address, and flannel from that of the default route. */
function sourcesOf(node: KnownNode, { networks, defaultAddresses }: Facts, cluster: Cluster): string[] {
  const own = [node.address, node.secondAddress].filter((address) => address !== undefined);
  const firstOn = (address: string): string[] =>
    networks.flatMap((network) => (contains(network.cidr, address) ? network.address : [])).slice(0, 1);
  const virtualIps = virtualIpsOn(node, cluster);
  const sources = [
    ...own,
    ...[...own, ...virtualIps].flatMap(firstOn),
    ...(cluster.network.cni.name === "flannel" ? defaultAddresses : []),
  ];
  return [...new Set(sources)].filter((address) => !virtualIps.includes(address)).sort();
}

/** Returns a function, since the cluster's addresses are the same for every node. */
function osChangesIn(state: ClusterState): (node: ListedNode, facts: Facts) => OsChange[] {
  const { cluster, api } = state;
  const ours = state.nodes.filter(({ membership }) => membership !== "foreign");
  const others = ours.filter(({ pool, facts }) => !pool || !facts);
  let seen: FirewallSettings["nodes"] | undefined;
  const nodesLetIn = (facts: Facts): FirewallSettings["nodes"] => {
    seen ??= Object.fromEntries(
      ours.flatMap((node) => (node.pool && node.facts ? [[node.name, sourcesOf(node, node.facts, cluster)]] : [])),
    );
    // A node that does not answer, or has left the file, stays let in until the API says that it is gone.
    const known = new Map(Object.entries(facts.firewall.settings?.nodes ?? {}));
    const kept = others.flatMap(({ name, address }) => {
      const addresses = known.get(name) ?? (address && [address]);
      return addresses ? [[name, addresses] as const] : [];
    });
    return { ...Object.fromEntries(api ? kept : [...known, ...kept]), ...seen };
  };
  return (node, facts) => {
    const desired = {
      os: cluster.os,
      cni: cluster.network.cni.name,
      podCIDRs: cluster.network.podCIDRs,
      controlPlane: isControlPlane(node),
      ...(cluster.network.loadBalancer && { metallb: true as const }),
      virtualIps: virtualIpsOn(node, cluster),
      nodes: () => nodesLetIn(facts),
      hasJoined: hasJoined(node),
      turnsSwapOff: turnsSwapOff(node, facts),
    };
    return [...osChanges(facts, desired)];
  };
}

/** An adopted node's kubelet runs as it is, and a local host's swap is the machine's. */
export const turnsSwapOff = (node: ListedNode, facts: Facts): boolean =>
  !facts.localHost && !isAdopted(node) && node.pool.kubelet.configuration.failSwapOn !== false;

const configureHost = onHost<{ facts: Pick<Facts, "localHost" | "activeUnits">; changes: readonly OsChange[] }>(
  "configure-os",
  (host, { facts, changes }) => configureOs(host, facts, changes),
);

/** Hosts that are about to be given their programs pass those on, which their firewalls must allow. */
const opensEarly = (state: ClusterState): boolean =>
  state.cluster.artifacts.delivery === "auto" &&
  reachedNodes(state).filter(({ address, facts }) => address && facts.missingPrograms.includes("kubelet")).length > 1;

const isOpening = ({ kind }: OsChange): boolean => kind === "open-firewall";

function configuring(node: ReachedNode, changes: readonly OsChange[], subject?: string): Change {
  const { localHost, activeUnits } = node.facts;
  const description = {
    subject,
    reason: changes.map(({ says }) => says).join("; "),
    removes: changes.some(({ kind }) => kind === "close-firewall"),
  };
  return configureHost(node, { facts: { localHost, activeUnits }, changes }, description);
}

/** The part of `operatingSystems` that needs no package, ahead of the software. */
export const earlyFirewalls: Resource = {
  name: "os",
  diff(state) {
    if (!opensEarly(state)) return {};
    const changesOn = osChangesIn(state);
    return {
      changes: reachedNodes(state).flatMap((node) => {
        const changes = changesOn(node, node.facts).filter(isOpening);
        return changes.length > 0 ? configuring(node, changes, "firewall") : [];
      }),
    };
  },
};

/** It must come before any node joins, since the others' firewalls must let that one in. */
export const operatingSystems: Resource = {
  name: "os",
  diff(state) {
    const [changesOn, awaitsAddresses] = [osChangesIn(state), state.listed.some(isUnseen)];
    const isEarly = opensEarly(state);
    return {
      changes: state.listed.flatMap((node) => {
        const all = isReached(node) ? changesOn(node, node.facts) : [];
        const changes = isEarly ? all.filter((change) => !isOpening(change)) : all;
        if (!isReached(node) || changes.length === 0) {
          if (isUnseen(node)) return configureHost.expected(node);
          const reason = "its firewall will let the new hosts in";
          return awaitsAddresses && node.facts?.firewall.settings ? configureHost.expected(node, { reason }) : [];
        }
        return configuring(node, changes);
      }),
    };
  },
};

/** A node that is pruned stays let in until it is gone, so a plan can only expect this. It follows the removals. */
export const firewallsAfterPruning: Resource = {
  name: "os",
  diff: (state) => ({
    changes: reachedNodes(state)
      .filter(({ facts }) => state.departed.length > 0 && facts.firewall.settings)
      .map((node) => configureHost.expected(node, { reason: "its firewall will no longer let the pruned nodes in" })),
  }),
};
