import type { Cluster, JumpHost, SshSettings } from "../../spec/cluster.ts";
import type { Machine } from "../machine.ts";
import { isPortCurrent } from "./addresses.ts";
import { apiAddressOf } from "./balancer.ts";
import { withoutSecrets } from "./exchange.ts";
import { needsWayIn, wantsFloatingIp, type Layout, type WantedMachine } from "./layout.ts";
import { fixedIpOf, isGoing, isUntouched, partsOf, publicAddressOf, stateOf, type MachineParts } from "./parts.ts";
import type { Server } from "./resources.ts";
import { groupsOf, isGroupCurrent } from "./security-groups.ts";
import { everythingIn, type Survey } from "./survey.ts";
import { metadataKeys } from "./tags.ts";
import { cloudPools } from "./work.ts";

export const providerName = "openstack";

/** cloud-init makes this user where the file names none, so no image's own need be known. */
export const sshSettingsOf = (ssh: SshSettings): SshSettings & { user: string } => ({
  ...ssh,
  user: ssh.user ?? "keeladm",
});

export const faultOf = ({ fault }: Server): string =>
  `its server is in ERROR: ${withoutSecrets(fault?.message ?? "Nova gives no reason")}`;

export function addressOf(cluster: Cluster, own: Pick<MachineParts, "port" | "floatingIp">): string | undefined {
  return publicAddressOf(own) ?? (fixedIpOf(cluster, own.port) ?? own.port?.fixed_ips[0])?.ip_address;
}

export function asJumpHost({ address, ssh }: Pick<Machine, "address" | "ssh">): JumpHost {
  const { user, port, identityFile, hostKey } = ssh;
  return { address, user, port, identityFile, hostKey };
}

function serverFault(server: Server | undefined): string | undefined {
  if (!server) return undefined;
  if (isGoing(server)) return "its server is being deleted";
  if (server.status === "ERROR") return faultOf(server);
  return isUntouched(server) ? "its creation was cut short" : undefined;
}

function driftOf(cluster: Cluster, found: Survey, layout: Layout, machine: WantedMachine): string | undefined {
  const [{ pool }, { port, floatingIp, strays }] = [machine, partsOf(found, machine.name)];
  const group = groupsOf(cluster, pool).find((wanted) => !isGroupCurrent(wanted, found));
  if (group) return `the security group ${group.name} is out of date`;
  if (port && !isPortCurrent(port, cluster, pool, found))
    return "its port's security groups or allowed addresses are out of date";
  if (wantsFloatingIp(machine, layout) ? floatingIp?.port_id !== port?.id : floatingIp)
    return floatingIp || pool.openstack.floatingIPNetwork ? "its floating IP is out of date" : "it becomes the way in";
  return strays.length > 0 ? "it has a second server" : undefined;
}

/** The file's machines in its order, and then those of which anything is left in the cloud. */
export function describeMachines(cluster: Cluster, found: Survey, layout: Layout): Machine[] {
  const [anyUid, apiAddress] = [everythingIn(found)[0]?.tag.uid, apiAddressOf(cluster, found)];
  const describe = (name: string, poolName: string): Machine => {
    const own = partsOf(found, name);
    const { ssh } = cluster.pools.find((candidate) => candidate.name === poolName) ?? cluster;
    return {
      name,
      pool: poolName,
      address: addressOf(cluster, own) ?? name,
      privateAddress: fixedIpOf(cluster, own.port)?.ip_address,
      state: stateOf(own.server),
      due: serverFault(own.server),
      ssh: { ...sshSettingsOf(ssh), hostKey: own.server?.metadata[metadataKeys.hostKey] },
      provider: providerName,
      providerID: own.server && `openstack:///${own.server.id}`,
      clusterUid: (own.server ?? own.port ?? own.floatingIp)?.tag.uid ?? anyUid,
      apiAddress,
    };
  };
  const wanted = layout.wanted.map((machine): Machine => {
    const { name, pool, drift, next, successor } = machine;
    const plain = describe(name, pool.name);
    if (plain.state !== "running") return { ...plain, successor };
    const outdated = drift && next && { ...drift, next: describe(next.name, pool.name) };
    return { ...plain, due: driftOf(cluster, found, layout, machine), outdated, successor };
  });
  const surplus = layout.surplus.map(({ name, pool, replaced }) => ({
    ...describe(name, pool),
    surplus: true,
    replaced,
  }));
  return throughWayIn(cluster, found, layout, [...wanted, ...surplus]);
}

/** Until the way in has its floating IP, any machine that still has one will do, such as the one that it has replaced. */
function throughWayIn(cluster: Cluster, found: Survey, { wayIn }: Layout, machines: readonly Machine[]): Machine[] {
  const isPublic = ({ name = "" }: Machine): boolean => publicAddressOf(partsOf(found, name)) !== undefined;
  const pools = cloudPools(cluster);
  const isBehind = (machine: Machine): boolean => {
    const pool = pools.find(({ name }) => name === machine.pool);
    return (pool ? needsWayIn(cluster, pool) : wayIn !== undefined && !machine.ssh.jumpHost) && !isPublic(machine);
  };
  const open = machines.filter((machine) => machine.state === "running" && isPublic(machine));
  const entrance = open.find(({ name }) => name === wayIn?.name) ?? open[0];
  return machines.map((machine) => {
    if (!isBehind(machine)) return machine;
    if (entrance) return { ...machine, ssh: { ...machine.ssh, jumpHost: asJumpHost(entrance) } };
    // Its address means nothing from here.
    const due = machine.due ?? "no server that runs has a floating IP, through which to reach it";
    return machine.state === "running" ? { ...machine, state: "stopped", due } : machine;
  });
}
