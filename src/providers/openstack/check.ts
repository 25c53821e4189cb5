// Whether all that is due can be made. It is asked before anything is, and for all of it together.
import { KeeladmError } from "../../errors.ts";
import { groupBy } from "../../group-by.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { allowedAway } from "../../spec/values.ts";
import { virtualIpsOn } from "./addresses.ts";
import { balancerDrift, isLost, memberNames } from "./balancer.ts";
import type { Boot, Catalog } from "./boot.ts";
import type { Cloud } from "./cloud.ts";
import { servicesOpening } from "./credential.ts";
import { loginKey } from "./host-keys.ts";
import { wantsFloatingIp, type WantedMachine } from "./layout.ts";
import { floatingNetworkOf, networkOf, requireSameNetwork } from "./network.ts";
import { isBeyondRepair, isUntouched, partsOf } from "./parts.ts";
import { needs, requireQuota, type Need } from "./quota.ts";
import { theOne, type Server, type Size } from "./resources.ts";
import { groupsOf, otherGroups, ruleChanges } from "./security-groups.ts";
import type { Survey } from "./survey.ts";
import { metadataKeys, parts, partsNamed } from "./tags.ts";
import type { View } from "./view.ts";
import { needsProject, type CloudPool } from "./work.ts";

/** With `replacing`, the servers that are outdated count too. */
export async function requireFeasible(
  cloud: Cloud,
  catalog: Catalog,
  cluster: Cluster,
  view: View,
  replacing: boolean,
): Promise<void> {
  const { found, layout, machines } = view;
  if (!needsProject(cluster)) return;
  if (cluster.openstack.network) requireSameNetwork(cluster.openstack.network, found);
  const isDue = new Set(machines.flatMap(({ name, state, due }) => (state !== "running" || due ? name : [])));
  const due = layout.wanted.filter(({ name }) => isDue.has(name));
  const outdated = layout.wanted.filter(({ name, next }) => replacing && next && partsOf(found, name).server);
  for (const pool of new Set([...due, ...outdated].map((each) => each.pool))) {
    await loginKey(pool.ssh, cluster.directory);
    requireNetworks(cluster, pool, found);
  }
  for (const { pool, next } of outdated) {
    await catalog.boot(pool.openstack);
    if (next && next.name.length > 63) throw new KeeladmError(`the node name ${next.name} would be over 63 characters`);
  }

  const own = await Promise.all(due.map((machine) => machineNeeds(machine, view, catalog)));
  const base = [...own.flat(), ...sharedNeeds(cluster, due, found), ...balancerNeeds(cluster, view)];
  // A rollout that is under way holds the room that it will give back.
  const isRolling = layout.wanted.some(({ successor }) => successor) || layout.surplus.some(({ replaced }) => replaced);
  const rollouts = isRolling ? [] : await rolloutNeeds(outdated, view, catalog);
  await requireQuota(cloud, [base, ...rollouts.map((peak) => [...base, ...peak])]);
}

function requireNetworks(cluster: Cluster, pool: CloudPool, found: Survey): void {
  const network = networkOf(pool, found);
  floatingNetworkOf(cluster, found, pool);
  for (const group of pool.openstack.securityGroups) theOne("security group", group, otherGroups(found));
  for (const address of virtualIpsOn(cluster, pool)) {
    const holder = found.all.ports.find(
      ({ network_id, device_id, fixed_ips }) =>
        network_id === network?.id && device_id && fixed_ips.some(({ ip_address }) => ip_address === address),
    );
    if (holder) throw new KeeladmError(`the virtual IP ${address} is in use, by the port ${holder.id}`);
  }
}

function serverNeeds({ vcpus, ram }: Size, sizeGiB: number, type: string | undefined): Need[] {
  const volume = { volumes: sizeGiB > 0, gigabytes: sizeGiB };
  return [
    ...needs("compute", { Instances: 1, Cores: vcpus, RAM: ram }),
    ...needs("block-storage", volume),
    ...(type === undefined ? [] : needs("block-storage", volume, type)),
  ];
}

const newServerNeeds = ({ flavor, volumeType }: Boot, { openstack }: CloudPool): Need[] =>
  serverNeeds(flavor, openstack.bootVolume?.sizeGiB ?? 0, volumeType);

const freedBy = ({ flavor, metadata }: Server): Need[] =>
  serverNeeds(flavor, Number(metadata[metadataKeys.volumeGiB] ?? 0), metadata[metadataKeys.volumeType]).map((need) => ({
    ...need,
    amount: -need.amount,
  }));

/** A server that replaces one in ERROR takes its room. */
async function machineNeeds(machine: WantedMachine, { found, layout }: View, catalog: Catalog): Promise<Need[]> {
  const { name, pool, drift } = machine;
  const { server, port, floatingIp } = partsOf(found, name);
  const stays = server && !isBeyondRepair(server) && !(drift && isUntouched(server));
  const boot = stays ? undefined : await catalog.boot(pool.openstack);
  return [
    ...(boot && !server ? newServerNeeds(boot, pool) : []),
    ...needs("network", { port: !port, floatingip: wantsFloatingIp(machine, layout) && !floatingIp }),
  ];
}

function sharedNeeds(cluster: Cluster, due: readonly WantedMachine[], found: Survey): Need[] {
  const groups = new Map(due.flatMap(({ pool }) => groupsOf(cluster, pool)).map((group) => [group.part, group]));
  const virtualIps = [...new Set(due.flatMap(({ pool }) => virtualIpsOn(cluster, pool)))];
  const makes = (made: readonly unknown[]): boolean => cluster.openstack.network !== undefined && made.length === 0;
  const opensServices = cluster.openstack.cloudController && partsNamed(found.openings, parts.services).length === 0;
  return [
    ...needs("compute", {
      ServerGroups: found.serverGroups.length === 0 && due.some(({ pool }) => pool.role === "control-plane"),
    }),
    ...needs("network", {
      network: makes(found.networks),
      subnet: makes(found.subnets),
      router: makes(found.routers),
      // The router and DHCP each take one.
      port:
        (makes(found.subnets) ? 2 : 0) +
        virtualIps.filter((each) => !partsNamed(found.ports, parts.virtualIp(each))[0]).length,
      security_group_rule: opensServices ? Math.max(2, servicesOpening(cluster, found).rules.length) : 0,
    }),
    ...[...groups.values()].flatMap((wanted) => {
      const [group] = partsNamed(found.securityGroups, wanted.part);
      // A new group comes with two rules of its own.
      const rules = group ? ruleChanges(group, wanted, found).added.length : wanted.rules("").length + 2;
      return needs("network", { security_group: !group, security_group_rule: rules });
    }),
  ];
}

/** A balancer that replaces one in ERROR takes its room. */
function balancerNeeds(cluster: Cluster, view: View): Need[] {
  const { found, balancer } = view;
  if (!cluster.api.loadBalancer?.octavia || (balancer && isLost(balancer))) return [];
  const members = needs("load-balancer", { member: memberNames(view).length - (balancer?.members.length ?? 0) });
  if (balancerDrift(cluster, view) === undefined) return members;
  return [
    ...members,
    ...needs("load-balancer", {
      load_balancer: !balancer,
      listener: !balancer?.listener,
      pool: !balancer?.pool,
      health_monitor: !balancer?.pool?.healthmonitor_id,
    }),
    ...needs("network", {
      port: !balancer,
      floatingip: floatingNetworkOf(cluster, found) !== undefined && !partsNamed(found.floatingIps, parts.api)[0],
      security_group_rule: !partsNamed(found.openings, parts.api)[0],
    }),
  ];
}

/** For each budget: the moment when its last batch runs beside the old servers, and all others have been replaced. */
async function rolloutNeeds(outdated: readonly WantedMachine[], view: View, catalog: Catalog): Promise<Need[][]> {
  const { found, layout, balancer } = view;
  const swaps = await Promise.all(
    outdated.map(async (machine) => {
      const { name, pool } = machine;
      const { server } = partsOf(found, name);
      const added = newServerNeeds(await catalog.boot(pool.openstack), pool);
      const freed = new Map((server ? freedBy(server) : []).map(({ key, amount }) => [key, amount]));
      const growth = added.map((need) => ({ ...need, amount: Math.max(0, need.amount + (freed.get(need.key) ?? 0)) }));
      const beside = [
        ...added,
        ...needs("network", { port: 1, floatingip: wantsFloatingIp(machine, layout) }),
        ...needs("load-balancer", { member: balancer !== undefined && pool.role === "control-plane" }),
      ];
      return { pool, growth, beside };
    }),
  );
  // As the scheduler has it: control planes go one at a time, and the pools with no budget of their own share one.
  const budgetOf = ({ pool }: { pool: CloudPool }): unknown => (pool.maxUnavailable ? pool : pool.role);
  return [...groupBy(swaps, budgetOf)].map(([budget, own]) => {
    const peers = layout.wanted.filter((machine) => budgetOf(machine) === budget).length;
    const batch = new Set(
      own.slice(0, budget === "control-plane" ? 1 : allowedAway(peers, own[0]?.pool.maxUnavailable)),
    );
    return swaps.flatMap((swap) => (batch.has(swap) ? swap.beside : swap.growth));
  });
}
