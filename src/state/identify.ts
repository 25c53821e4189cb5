import { labelOf } from "../clients/ssh/connections.ts";
import type { Facts } from "../node/facts.ts";
import { chooseAddress, secondAddressOf } from "../node/networks.ts";
import type { Machine } from "../providers/machine.ts";
import { destinationOf } from "../spec/check.ts";
import type { Cluster } from "../spec/cluster.ts";
import type { InventoryEntry } from "./inventory.ts";
import type { HostFailure, ObservedApi, ObservedNode } from "./observed.ts";

export interface Probed {
  readonly machine: Machine;
  readonly facts?: Facts;
  readonly failure?: HostFailure;
}

const byName = <T extends { readonly name: string }>(items: readonly T[] = []): Map<string, T> =>
  new Map(items.map((item) => [item.name, item]));

/** Works out which node each of the file's machines is. A name, once given, stays even if the host name changes. */
export function identifyListed(
  cluster: Cluster,
  probed: readonly Probed[],
  api: ObservedApi | undefined,
): ObservedNode[] {
  const [pools, entries, kubeNodes] = [byName(cluster.pools), byName(api?.entries), byName(api?.nodes)];
  const byDestination = new Map(api?.entries.map((entry) => [destinationOf(entry.target), entry]));
  const { podCIDRs } = cluster.network;
  return probed.map(({ machine, facts, failure }) => {
    const pool = pools.get(machine.pool);
    const stamped = facts?.identity?.clusterName === cluster.name ? facts.identity.nodeName : undefined;
    const name =
      stamped ??
      machine.name ??
      byDestination.get(destinationOf(machine))?.name ??
      facts?.hostName.toLowerCase() ??
      labelOf(machine);
    const entry = entries.get(name);
    const address = facts
      ? (facts.record?.address ??
        machine.privateAddress ??
        chooseAddress(facts, podCIDRs, pool?.nodeInterface, machine.address))
      : entry?.address;
    return {
      name,
      role: pool?.role ?? "worker",
      pool,
      machine,
      address,
      secondAddress: facts && secondAddressOf(facts, podCIDRs, address),
      facts,
      failure,
      entry,
      kube: kubeNodes.get(name),
    };
  });
}

/** The machines that keeladm manages and the file no longer lists. */
export function departedMachines(
  cluster: Cluster,
  listed: readonly ObservedNode[],
  provided: readonly Machine[],
  entries: readonly InventoryEntry[],
): Machine[] {
  const surplus = provided.filter((machine) => machine.surplus);
  const accountedFor = new Set([...listed, ...surplus].map(({ name }) => name));
  const remembered = entries
    .filter(({ name }) => !accountedFor.has(name))
    .map(({ name, pool, target }): Machine => {
      const { password, sudoPassword, configFile, knownHostsFile, hostKeys } =
        cluster.pools.find((candidate) => candidate.name === pool)?.ssh ?? cluster.ssh;
      return {
        name,
        pool,
        address: target.address,
        ssh: { ...target.ssh, password, sudoPassword, configFile, knownHostsFile, hostKeys },
        state: "running",
      };
    });
  return [...surplus, ...remembered];
}

export function identifyDeparted(probed: readonly Probed[], api: ObservedApi | undefined): ObservedNode[] {
  const [entries, kubeNodes] = [byName(api?.entries), byName(api?.nodes)];
  return probed.map(({ machine, facts, failure }) => {
    const name = machine.name ?? labelOf(machine);
    const entry = entries.get(name);
    return {
      name,
      role: entry?.role ?? "worker",
      pool: undefined,
      machine,
      address: entry?.address,
      facts,
      failure,
      entry,
      kube: kubeNodes.get(name),
    };
  });
}
