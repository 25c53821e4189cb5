import type { Cluster } from "../../spec/cluster.ts";
import type { Boot, Networks } from "./check.ts";
import type { Cloud } from "./cloud.ts";
import { isCloudError } from "./exchange.ts";
import {
  ownerTagText,
  partsNamed,
  type FloatingIp,
  type Owned,
  type Port,
  type SecurityGroup,
  type Survey,
} from "./survey.ts";
import {
  addressPairsOf,
  groupIdsOf,
  groupsOf,
  isPortCurrent,
  parts,
  partsOf,
  ruleChanges,
  virtualIpsOn,
  type CloudPool,
  type MachineParts,
} from "./wanted.ts";

/** What each step of making a machine works with. */
export interface Work {
  readonly cloud: Cloud;
  readonly cluster: Cluster;
  readonly uid: string;
  readonly pool: CloudPool;
  readonly networks: Networks;
  readonly boot: () => Promise<Boot>;
  readonly signal: AbortSignal;
}

export const ownerTagFor = ({ cluster, uid }: Work, part: string, pool = ""): string =>
  ownerTagText({ cluster: cluster.name, uid, part, pool });

const unless = (type: string) => (error: unknown) => {
  if (!isCloudError(error, 409, type)) throw error;
};

/** What a pool's machines share. Returns whether it changed anything. */
export async function provideShared(work: Work, found: Survey): Promise<boolean> {
  const { cloud, cluster, pool, networks } = work;
  let changed = false;
  const change = <T>(call: Promise<T>): Promise<T> => ((changed = true), call);
  for (const wanted of groupsOf(cluster, pool)) {
    const security_group = { name: wanted.name, description: ownerTagFor(work, wanted.part, wanted.pool) };
    const group =
      partsNamed(found.securityGroups, wanted.part)[0] ??
      (await change(cloud.create<SecurityGroup>("network", "security-groups", { security_group })));
    const { added, removed } = ruleChanges(group, wanted);
    for (const rule of added) {
      const body = { security_group_rule: { ...rule, security_group_id: group.id } };
      await change(cloud.create("network", "security-group-rules", body).catch(unless("SecurityGroupRuleExists")));
    }
    for (const id of removed) await change(cloud.delete("network", `security-group-rules/${id}`));
  }
  if (pool.role !== "control-plane") return changed;

  // The hard policy would leave a server in ERROR on a cloud with fewer hosts than control planes.
  const server_group = { name: ownerTagFor(work, parts.spread), policy: "soft-anti-affinity" };
  if (found.serverGroups.length === 0) await change(cloud.create("compute", "os-server-groups", { server_group }));
  // A port with no device keeps Neutron from giving a virtual IP to a server. The user may have made one already.
  const virtualIps = virtualIpsOn(cluster, pool);
  for (const address of virtualIps.filter((each) => partsNamed(found.ports, parts.virtualIp(each)).length === 0)) {
    const port = {
      name: `keeladm-${cluster.name}-virtual-ip`,
      description: ownerTagFor(work, parts.virtualIp(address)),
      network_id: networks.network.id,
      fixed_ips: [{ ip_address: address }],
      security_groups: [],
    };
    await change(cloud.create("network", "ports", { port }).catch(unless("IpAddressAlreadyAllocated")));
  }
  const isStale = ({ tag }: Owned): boolean =>
    tag.part.startsWith(parts.virtualIp("")) && !virtualIps.map(parts.virtualIp).includes(tag.part);
  for (const { id } of found.ports.filter(isStale)) await change(cloud.delete("network", `ports/${id}`));
  return changed;
}

/** A port outlives its server, so a replacement has the same addresses. */
export async function provideAddresses(
  work: Work,
  name: string,
  found: Survey,
): Promise<Pick<MachineParts, "floatingIp"> & { port: Owned<Port> }> {
  const { cloud, cluster, pool, networks } = work;
  const own = partsOf(found, name);
  const description = ownerTagFor(work, name, pool.name);
  const security = {
    security_groups: groupIdsOf(cluster, pool, found),
    allowed_address_pairs: addressPairsOf(cluster, pool).map((ip_address) => ({ ip_address })),
  };
  const port =
    own.port ??
    (await cloud.create<Owned<Port>>("network", "ports", {
      port: { name, description, network_id: networks.network.id, ...security },
    }));
  if (!isPortCurrent(port, cluster, pool, found))
    await cloud.send("network", "PUT", `ports/${port.id}`, { port: security });

  const path = `floatingips/${own.floatingIp?.id}`;
  if (!networks.floatingNetwork) {
    if (own.floatingIp) await cloud.delete("network", path);
    return { port, floatingIp: undefined };
  }
  if (own.floatingIp) {
    if (own.floatingIp.port_id !== port.id)
      await cloud.send("network", "PUT", path, { floatingip: { port_id: port.id } });
    return { port, floatingIp: { ...own.floatingIp, port_id: port.id } };
  }
  // With its port from the start, an address that cannot be used is never taken.
  const floatingip = { description, floating_network_id: networks.floatingNetwork.id, port_id: port.id };
  return { port, floatingIp: await cloud.create<Owned<FloatingIp>>("network", "floatingips", { floatingip }) };
}
