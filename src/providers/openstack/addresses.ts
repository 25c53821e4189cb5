// Ports and floating IPs.
import type { Cluster, Pool } from "../../spec/cluster.ts";
import { isCloudError } from "./exchange.ts";
import type { WantedMachine } from "./layout.ts";
import { networkOf } from "./network.ts";
import { partsOf, type MachineParts } from "./parts.ts";
import { sameSet, type FloatingIp, type Port, type Resource } from "./resources.ts";
import { groupIdsOf } from "./security-groups.ts";
import type { Survey } from "./survey.ts";
import { parts, partsNamed, type Owned } from "./tags.ts";
import { ownerTagFor, type CloudPool, type Work } from "./work.ts";

export const virtualIpsOn = ({ api }: Cluster, { role }: Pool): readonly string[] =>
  role === "control-plane" ? (api.loadBalancer?.keepalived?.addresses ?? []) : [];

/** Neutron drops what a port sends from any other address, and pods' packets may be routed as they are. */
const addressPairsOf = (cluster: Cluster, pool: Pool): string[] => [
  ...cluster.network.podCIDRs,
  ...virtualIpsOn(cluster, pool),
];

export function isPortCurrent(port: Port, cluster: Cluster, pool: CloudPool, found: Survey): boolean {
  const pairs = (port.allowed_address_pairs ?? []).map(({ ip_address }) => ip_address);
  return (
    sameSet(port.security_groups, groupIdsOf(cluster, pool, found)) && sameSet(pairs, addressPairsOf(cluster, pool))
  );
}

/**
 * A port with no device keeps Neutron from giving a virtual IP to a server. The user may have made one already. Returns
 * whether it changed anything.
 */
export async function reserveVirtualIps(work: Work, pool: CloudPool, found: Survey): Promise<boolean> {
  const { cloud, cluster } = work;
  const wanted = virtualIpsOn(cluster, pool);
  const missing = wanted.filter((address) => partsNamed(found.ports, parts.virtualIp(address)).length === 0);
  const stale = found.ports.filter(
    ({ tag }) => tag.part.startsWith(parts.virtualIp("")) && !wanted.map(parts.virtualIp).includes(tag.part),
  );
  for (const address of missing) {
    const port = {
      name: `keeladm-${cluster.name}-virtual-ip`,
      description: ownerTagFor(work, parts.virtualIp(address)),
      network_id: networkOf(pool, found)?.id,
      fixed_ips: [{ ip_address: address }],
      security_groups: [],
    };
    await cloud.create("network", "ports", { port }).catch((error: unknown) => {
      if (!isCloudError(error, 409, "IpAddressAlreadyAllocated")) throw error;
    });
  }
  for (const { id } of stale) await cloud.delete("network", `ports/${id}`);
  return missing.length + stale.length > 0;
}

/** A port outlives its server, so one that is made anew under its name has the same addresses. */
export async function providePort(work: Work, { name, pool }: WantedMachine, found: Survey): Promise<Owned<Port>> {
  const { cloud, cluster } = work;
  const security = {
    security_groups: groupIdsOf(cluster, pool, found),
    allowed_address_pairs: addressPairsOf(cluster, pool).map((ip_address) => ({ ip_address })),
  };
  const description = ownerTagFor(work, name, pool.name);
  const port =
    partsOf(found, name).port ??
    (await cloud.create<Owned<Port>>("network", "ports", {
      port: { name, description, network_id: networkOf(pool, found)?.id, ...security },
    }));
  if (!isPortCurrent(port, cluster, pool, found))
    await cloud.send("network", "PUT", `ports/${port.id}`, { port: security });
  return port;
}

export interface FloatingIpOrder {
  readonly part: string;
  readonly pool?: string;
  readonly portId: string;
  /** Unset if the port is to have none. */
  readonly network: Resource | undefined;
}

export async function provideFloatingIp(
  work: Work,
  { part, pool, portId: port_id, network }: FloatingIpOrder,
  found: Survey,
): Promise<MachineParts["floatingIp"]> {
  const [{ cloud }, [own]] = [work, partsNamed(found.floatingIps, part)];
  const path = `floatingips/${own?.id}`;
  if (!network) {
    if (own) await cloud.delete("network", path);
    return undefined;
  }
  if (own) {
    if (own.port_id !== port_id) await cloud.send("network", "PUT", path, { floatingip: { port_id } });
    return { ...own, port_id };
  }
  // With its port from the start, an address that cannot be used is never taken.
  const floatingip = { description: ownerTagFor(work, part, pool), floating_network_id: network.id, port_id };
  return cloud.create<Owned<FloatingIp>>("network", "floatingips", { floatingip });
}
