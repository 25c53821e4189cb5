import { familyOf } from "../../spec/cidr.ts";
import type { Cluster, SshSettings } from "../../spec/cluster.ts";
import type { Machine } from "../machine.ts";
import { withoutSecrets } from "./exchange.ts";
import { everythingIn, metadataKeys, partsNamed, type Server, type Survey } from "./survey.ts";
import {
  groupsOf,
  isGoing,
  isMachinePart,
  isPortCurrent,
  isUntouched,
  partsOf,
  ruleChanges,
  wantedMachines,
  type CloudPool,
  type MachineParts,
} from "./wanted.ts";

export const providerName = "openstack";

/** cloud-init makes this user where the file names none, so no image's own need be known. */
export const sshSettingsOf = (ssh: SshSettings): SshSettings & { user: string } => ({
  ...ssh,
  user: ssh.user ?? "keeladm",
});

export const faultOf = ({ fault }: Server): string =>
  `its server is in ERROR: ${withoutSecrets(fault?.message ?? "Nova gives no reason")}`;

export function addressesOf(
  { network }: Cluster,
  { port, floatingIp }: Pick<MachineParts, "port" | "floatingIp">,
): { address: string | undefined; privateAddress: string | undefined } {
  const fixed = port?.fixed_ips.map(({ ip_address }) => ip_address) ?? [];
  const privateAddress = fixed.find((address) => familyOf(address) === familyOf(network.podCIDRs[0] ?? ""));
  return {
    address: (floatingIp?.port_id ? floatingIp.floating_ip_address : undefined) ?? privateAddress ?? fixed[0],
    privateAddress,
  };
}

function stateOf(server: Server | undefined): Pick<Machine, "state" | "due"> {
  if (!server) return { state: "absent" };
  if (isGoing(server)) return { state: "absent", due: "its server is being deleted" };
  if (server.status === "ERROR") return { state: isUntouched(server) ? "absent" : "failed", due: faultOf(server) };
  if (isUntouched(server)) return { state: "absent", due: "its creation was cut short" };
  return { state: server.status === "SHUTOFF" ? "stopped" : "running" };
}

function driftOf(
  cluster: Cluster,
  pool: CloudPool,
  found: Survey,
  { port, floatingIp, strays }: MachineParts,
): string | undefined {
  for (const wanted of groupsOf(cluster, pool)) {
    const [group] = partsNamed(found.securityGroups, wanted.part);
    if (!group || Object.values(ruleChanges(group, wanted)).flat().length > 0)
      return `the security group ${wanted.name} is out of date`;
  }
  if (port && !isPortCurrent(port, cluster, pool, found))
    return "its port's security groups or allowed addresses are out of date";
  if (pool.openstack.floatingIPNetwork ? floatingIp?.port_id !== port?.id : floatingIp)
    return "its floating IP is out of date";
  return strays.length > 0 ? "it has a second server" : undefined;
}

/** The file's machines in its order, and then those of which anything is left in the cloud. */
export function describeMachines(cluster: Cluster, found: Survey): Machine[] {
  const [wanted, tags] = [wantedMachines(cluster), everythingIn(found).map(({ tag }) => tag)];
  const describe = (name: string, poolName: string, pool?: CloudPool): Machine => {
    const own = partsOf(found, name);
    const [{ state, due }, { address = name, privateAddress }] = [stateOf(own.server), addressesOf(cluster, own)];
    const { ssh } = cluster.pools.find((candidate) => candidate.name === poolName) ?? cluster;
    return {
      name,
      pool: poolName,
      address,
      privateAddress,
      state,
      due: due ?? (pool && state === "running" ? driftOf(cluster, pool, found, own) : undefined),
      ssh: { ...sshSettingsOf(ssh), hostKey: own.server?.metadata[metadataKeys.hostKey] },
      provider: providerName,
      providerID: own.server && `openstack:///${own.server.id}`,
      clusterUid: ((own.server ?? own.port ?? own.floatingIp)?.tag ?? tags[0])?.uid,
    };
  };
  const names = new Set(wanted.map(({ name }) => name));
  const surplus = new Map(
    tags.filter(({ part }) => isMachinePart(part) && !names.has(part)).map(({ part, pool }) => [part, pool]),
  );
  return [
    ...wanted.map(({ name, pool }) => describe(name, pool.name, pool)),
    ...[...surplus]
      .sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }))
      .map(([name, pool]) => ({ ...describe(name, pool), surplus: true })),
  ];
}
