// The networks that the file names, and the one that keeladm makes with its subnet and router.
import ipaddr from "ipaddr.js";
import { KeeladmError, RefusedError } from "../../errors.ts";
import { endsOf, familyOf } from "../../spec/cidr.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { quoted } from "../../spec/file-error.ts";
import type { OwnNetwork } from "../../spec/openstack/settings.ts";
import { theOne, type Network, type Port, type Router, type Subnet } from "./resources.ts";
import type { Survey } from "./survey.ts";
import { parts } from "./tags.ts";
import { cloudControlPlanes, ownerTagFor, type CloudPool, type Work } from "./work.ts";

const externalNetworks = ({ all }: Survey): Network[] => all.networks.filter((each) => each["router:external"]);

/** Where the file names none, a router stays on the one that it has. */
function routerExit({ externalNetwork }: OwnNetwork, found: Survey): Network {
  const external = externalNetworks(found);
  const wanted = externalNetwork ?? found.routers[0]?.external_gateway_info?.network_id;
  if (wanted !== undefined) return theOne("external network", wanted, external);
  const [only, second] = external.length > 1 ? external.filter(({ is_default }) => is_default) : external;
  if (only && !second) return only;
  const names = external.map(({ name }) => quoted(name)).join(", ");
  throw new KeeladmError(
    names
      ? `the cloud has the external networks ${names}; choose one in spec.openstack.network.externalNetwork`
      : "the cloud has no external network for a router; name a network in each pool",
  );
}

/** Where floating IPs come from: for a pool's servers, or else for the way in and for balancers. */
export function floatingNetworkOf(cluster: Cluster, found: Survey, pool?: CloudPool): Network | undefined {
  const { network } = cluster.openstack;
  const name =
    pool?.openstack.floatingIPNetwork ??
    cluster.api.loadBalancer?.octavia?.floatingIPNetwork ??
    (network ? undefined : cloudControlPlanes(cluster)?.openstack.floatingIPNetwork);
  if (name !== undefined) return theOne("external network", name, externalNetworks(found));
  return network && routerExit(network, found);
}

/** `undefined` until keeladm has made it. */
export function networkOf({ openstack: { network: name } }: CloudPool, found: Survey): Network | undefined {
  if (name === undefined) return found.networks[0];
  const network = theOne("network", name, found.all.networks);
  if (network.subnets.length === 0) throw new KeeladmError(`the network ${quoted(network.name)} has no subnet`);
  return network;
}

/** Those in which a pool's nodes reach each other. */
export function subnetsOf({ network: { podCIDRs } }: Cluster, pool: CloudPool, found: Survey): Subnet[] {
  const { id } = networkOf(pool, found) ?? {};
  return found.all.subnets
    .filter(({ network_id, cidr }) => network_id === id && familyOf(cidr) === familyOf(podCIDRs[0] ?? ""))
    .sort((a, b) => a.id.localeCompare(b.id));
}

const interfaceOf = ({ routers: [router], subnets: [subnet], all }: Survey): Port | undefined =>
  all.ports.find(
    ({ device_id, fixed_ips }) =>
      device_id === router?.id && fixed_ips.some(({ subnet_id }) => subnet_id === subnet?.id),
  );

/** Why `provideNetwork` is due, if it is. */
export function networkDrift({ cidr, dnsServers }: OwnNetwork, found: Survey): string | undefined {
  const [[subnet], [router]] = [found.subnets, found.routers];
  if (found.networks.length === 0) return `the network ${cidr} and its router do not exist yet`;
  if (!subnet) return "the network has no subnet";
  if (!router?.external_gateway_info || !interfaceOf(found)) return "the network has no way out";
  return subnet.dns_nameservers.join() === dnsServers.join() ? undefined : "the subnet's DNS servers are out of date";
}

/** A server cannot move to another network, nor a floating IP. */
export function requireSameNetwork(wanted: OwnNetwork, found: Survey): void {
  const [[subnet], gateway] = [found.subnets, found.routers[0]?.external_gateway_info];
  const refuse = (what: string, hint = "Put the old value back."): never => {
    throw new RefusedError(`this cannot be changed in a running cluster: ${what}`, { hint });
  };
  if (subnet && subnet.cidr !== wanted.cidr) refuse(`openstack.network.cidr is ${subnet.cidr}, not ${wanted.cidr}`);
  const exit = routerExit(wanted, found);
  if (gateway && gateway.network_id !== exit.id) refuse(`the router does not lead to ${quoted(exit.name)}`);
  const stranger = found.ports.find(({ network_id }) => network_id !== found.networks[0]?.id);
  if (stranger)
    refuse(
      `${stranger.name} is on a network that keeladm did not make`,
      `Give each pool network: ${stranger.network_id}.`,
    );
}

/** All addresses but the router's and the virtual IPs, which Neutron could otherwise give to DHCP at once. */
export function allocationPools(cidr: string, virtualIps: readonly string[]): { start: string; end: string }[] {
  const numberOf = (address: string): number => Buffer.from(ipaddr.parse(address).toByteArray()).readUInt32BE();
  const addressOf = (number: number): string => [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join(".");
  const { gateway, broadcast } = endsOf(cidr);
  const taken = [gateway, ...virtualIps, broadcast].map(numberOf).sort((a, b) => a - b);
  return taken.flatMap((below, index) => {
    const above = taken[index + 1] ?? below;
    return above - below > 1 ? { start: addressOf(below + 1), end: addressOf(above - 1) } : [];
  });
}

export async function provideNetwork(work: Work, wanted: OwnNetwork, found: Survey): Promise<void> {
  const { cloud, cluster } = work;
  const own = { name: `keeladm-${cluster.name}`, description: ownerTagFor(work, parts.network) };
  const make = <T>(kind: string, fields: object = {}): Promise<T> =>
    cloud.create<T>("network", `${kind}s`, { [kind]: { ...own, ...fields } });
  const { cidr, dnsServers: dns_nameservers } = wanted;
  const external_gateway_info = { network_id: routerExit(wanted, found).id };

  const { id: network_id } = found.networks[0] ?? (await make<Network>("network"));
  const allocation_pools = allocationPools(cidr, cluster.api.loadBalancer?.keepalived?.addresses ?? []);
  const subnet =
    found.subnets[0] ??
    (await make<Subnet>("subnet", { network_id, cidr, ip_version: 4, dns_nameservers, allocation_pools }));
  if (subnet.dns_nameservers.join() !== dns_nameservers.join())
    await cloud.send("network", "PUT", `subnets/${subnet.id}`, { subnet: { dns_nameservers } });
  const router = found.routers[0] ?? (await make<Router>("router", { external_gateway_info }));
  if (!router.external_gateway_info)
    await cloud.send("network", "PUT", `routers/${router.id}`, { router: { external_gateway_info } });
  if (!interfaceOf(found))
    await cloud.send("network", "PUT", `routers/${router.id}/add_router_interface`, { subnet_id: subnet.id });
}

/** Neutron would delete someone else's subnet with the network, and would let their servers lose the router. */
export async function removeNetwork({ cloud }: Work, found: Survey): Promise<void> {
  const { networks, subnets, routers, all } = found;
  const isOnIt = ({ network_id }: Port | Subnet): boolean => networks.some(({ id }) => id === network_id);
  const strangers = [
    ...all.subnets
      .filter((subnet) => isOnIt(subnet) && !subnets.some(({ id }) => id === subnet.id))
      .map(({ id }) => `the subnet ${id}`),
    ...all.ports
      .filter((port) => isOnIt(port) && !port.device_owner.startsWith("network:"))
      .map(({ id }) => `the port ${id}`),
  ];
  if (strangers.length > 0)
    throw new KeeladmError(`its network is kept, since it has what keeladm did not make: ${strangers.join(", ")}`, {
      hint: "Remove or move those, and run the command again.",
    });
  for (const router of routers) {
    const path = `routers/${router.id}`;
    if (interfaceOf({ ...found, routers: [router] }))
      await cloud.send("network", "PUT", `${path}/remove_router_interface`, { subnet_id: subnets[0]?.id });
    await cloud.delete("network", path);
  }
  // Its subnet goes with it.
  for (const { id } of networks) await cloud.delete("network", `networks/${id}`);
}
