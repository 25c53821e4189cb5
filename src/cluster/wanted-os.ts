import type { Facts } from "../node/facts.ts";
import { osChanges, type OsChange } from "../resources/os/changes.ts";
import { contains } from "../spec/cidr.ts";
import type { Cluster } from "../spec/cluster.ts";
import { hasJoined, type KnownNode, type ListedNode, type Situation } from "../state/cluster-state.ts";
import { isControlPlane } from "../state/observed.ts";
import { turnsSwapOff } from "./wanted-files.ts";

const virtualIpsOn = (node: KnownNode, { api }: Cluster): readonly string[] =>
  isControlPlane(node) ? (api.loadBalancer?.keepalived.addresses ?? []) : [];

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
export function osChangesIn(situation: Situation): (node: ListedNode, facts: Facts) => OsChange[] {
  const { cluster, api } = situation;
  const ours = situation.nodes.filter(({ state }) => state !== "foreign");
  const seen = Object.fromEntries(
    ours.flatMap((node) => (node.pool && node.facts ? [[node.name, sourcesOf(node, node.facts, cluster)]] : [])),
  );
  const others = ours.filter(({ name }) => !Object.hasOwn(seen, name));
  return (node, facts) => {
    // A node that does not answer, or has left the file, stays let in until the API says that it is gone.
    const known = new Map(Object.entries(facts.firewall.settings?.nodes ?? {}));
    const kept = others.flatMap(({ name, address }) => {
      const addresses = known.get(name) ?? (address && [address]);
      return addresses ? [[name, addresses] as const] : [];
    });
    const wish = {
      os: cluster.os,
      cni: cluster.network.cni.name,
      podCIDRs: cluster.network.podCIDRs,
      controlPlane: isControlPlane(node),
      virtualIps: virtualIpsOn(node, cluster),
      nodes: { ...Object.fromEntries(api ? kept : [...known, ...kept]), ...seen },
      hasJoined: hasJoined(node),
      turnsSwapOff: turnsSwapOff(node, facts),
    };
    return [...osChanges(facts, wish)];
  };
}
