import { KeeladmError } from "../../errors.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { quoted } from "../../spec/file-error.ts";
import type { Cloud } from "./cloud.ts";
import { isCloudError } from "./exchange.ts";
import { partsNamed, type Port, type Resource, type Survey } from "./survey.ts";
import { groupsOf, parts, partsOf, ruleChanges, virtualIpsOn, type CloudPool } from "./wanted.ts";

interface Flavor extends Resource {
  readonly vcpus: number;
  readonly ram: number;
  readonly disk: number;
}

interface Image extends Resource {
  readonly status: string;
  readonly min_ram: number;
  readonly min_disk: number;
  /** In bytes. */
  readonly size?: number | null;
  readonly virtual_size?: number | null;
}

/** What a pool's names stand for. */
export interface Networks {
  readonly network: Resource;
  readonly floatingNetwork: Resource | undefined;
}

/** Looked up only for a new server, since a cloud retires images and flavors that old servers still run on. */
export interface Boot {
  readonly flavor: Flavor;
  readonly image: Image;
}

function theOne<T extends Resource>(kind: string, wanted: string, candidates: readonly T[]): T {
  const [found, second] = candidates.filter(({ id, name }) => id === wanted || name === wanted);
  if (second) throw new KeeladmError(`the cloud has several ${kind}s named ${quoted(wanted)}; give an id`);
  if (found) return found;
  const names = candidates.slice(0, 10).map(({ name }) => quoted(name));
  throw new KeeladmError(
    `the cloud has no ${kind} ${quoted(wanted)}${names.length > 0 ? `; it has ${names.join(", ")}` : ""}`,
  );
}

/** Stein's, the first in which a new server's volume can have a type. */
export const volumeTypeVersion = "2.67";

async function requireVolumeTypes(cloud: Cloud): Promise<void> {
  await cloud.send("compute", "GET", "limits", undefined, volumeTypeVersion).catch((error: unknown) => {
    if (!isCloudError(error, 406)) throw error;
    throw new KeeladmError(`bootVolume.type needs Nova's API ${volumeTypeVersion}, from Stein; leave the type out`);
  });
}

export async function resolveBoot(cloud: Cloud, { openstack }: CloudPool): Promise<Boot> {
  const imageKey = /^[0-9a-f-]{36}$/.test(openstack.image) ? "id" : "name";
  const [flavors, images] = await Promise.all([
    cloud.list<Flavor>("compute", "flavors/detail"),
    cloud.list<Image>("image", "images", { [imageKey]: openstack.image }),
  ]);
  const [flavor, image] = [theOne("flavor", openstack.flavor, flavors), theOne("image", openstack.image, images)];
  if (image.status !== "active")
    throw new KeeladmError(`the image ${quoted(image.name)} is ${image.status}, and not active`);
  const { bootVolume } = openstack;
  if (!bootVolume && flavor.disk === 0)
    throw new KeeladmError(
      `the flavor ${quoted(flavor.name)} has no disk; give the pool a bootVolume with its sizeGiB`,
    );
  const neededGiB = Math.max(image.min_disk, Math.ceil((image.virtual_size ?? image.size ?? 0) / 1024 ** 3));
  if (bootVolume && bootVolume.sizeGiB < neededGiB)
    throw new KeeladmError(`the image ${quoted(image.name)} needs a bootVolume of ${neededGiB} GiB or more`);
  if (bootVolume?.type !== undefined) await requireVolumeTypes(cloud);
  if (image.min_ram > flavor.ram || (!bootVolume && neededGiB > flavor.disk))
    throw new KeeladmError(`the flavor ${quoted(flavor.name)} is smaller than the image ${quoted(image.name)} needs`);
  return { flavor, image };
}

export async function resolveNetworks(
  cloud: Cloud,
  cluster: Cluster,
  pool: CloudPool,
  { otherGroups }: Survey,
): Promise<Networks> {
  const { network: name, floatingIPNetwork, securityGroups } = pool.openstack;
  const networks = await cloud.list<Resource & { "router:external"?: boolean; subnets: string[] }>(
    "network",
    "networks",
  );
  const network = theOne("network", name, networks);
  if (network.subnets.length === 0) throw new KeeladmError(`the network ${quoted(network.name)} has no subnet`);
  for (const group of securityGroups) theOne("security group", group, otherGroups);
  for (const address of virtualIpsOn(cluster, pool)) {
    const ports = await cloud.list<Port>("network", "ports", {
      network_id: network.id,
      fixed_ips: `ip_address=${address}`,
    });
    const holder = ports.find(
      ({ device_id, fixed_ips }) => device_id && fixed_ips.some(({ ip_address }) => ip_address === address),
    );
    if (holder) throw new KeeladmError(`the virtual IP ${address} is in use, by the port ${holder.id}`);
  }
  const external = networks.filter((each) => each["router:external"]);
  return {
    network,
    floatingNetwork:
      floatingIPNetwork === undefined ? undefined : theOne("external network", floatingIPNetwork, external),
  };
}

export interface Order {
  readonly name: string;
  readonly pool: CloudPool;
  /** Unset if its server stays. */
  readonly flavor: Flavor | undefined;
}

/** Nova's and Neutron's names for what they count. */
type Needs = Record<
  "Instances" | "Cores" | "RAM" | "ServerGroups" | "port" | "floatingip" | "security_group" | "security_group_rule",
  number
>;

/** What the orders would add. A server that replaces one in ERROR takes its room. */
export function needsOf(cluster: Cluster, orders: readonly Order[], found: Survey): Needs {
  const withParts = orders.map((order) => ({ ...order, ...partsOf(found, order.name) }));
  const servers = withParts.filter(({ server }) => !server);
  const groups = [
    ...new Map(orders.flatMap(({ pool }) => groupsOf(cluster, pool)).map((group) => [group.part, group])).values(),
  ];
  const present = groups.map((wanted) => ({ wanted, group: partsNamed(found.securityGroups, wanted.part)[0] }));
  const virtualIps = new Set(servers.flatMap(({ pool }) => virtualIpsOn(cluster, pool)));
  const sum = (numbers: readonly number[]): number => numbers.reduce((total, number) => total + number, 0);
  return {
    Instances: servers.length,
    Cores: sum(servers.map(({ flavor }) => flavor?.vcpus ?? 0)),
    RAM: sum(servers.map(({ flavor }) => flavor?.ram ?? 0)),
    ServerGroups: Number(found.serverGroups.length === 0 && servers.some(({ pool }) => pool.role === "control-plane")),
    port:
      withParts.filter(({ port }) => !port).length +
      [...virtualIps].filter((address) => !partsNamed(found.ports, parts.virtualIp(address))[0]).length,
    floatingip: withParts.filter(({ pool, floatingIp }) => pool.openstack.floatingIPNetwork && !floatingIp).length,
    security_group: present.filter(({ group }) => !group).length,
    // A new group comes with two rules of its own.
    security_group_rule: sum(
      present.map(({ wanted, group }) =>
        group ? ruleChanges(group, wanted).added.length : wanted.rules("").length + 2,
      ),
    ),
  };
}

const described: Record<keyof Needs, string> = {
  Instances: "servers",
  Cores: "cores",
  RAM: "MiB of memory",
  ServerGroups: "server groups",
  port: "ports",
  floatingip: "floating IPs",
  security_group: "security groups",
  security_group_rule: "security group rules",
};

export async function requireQuota(cloud: Cloud, needs: Needs): Promise<void> {
  const project = await cloud.projectId();
  const [{ absolute: nova = {} } = {}, neutron = {}] = await Promise.all([
    cloud.get<{ absolute?: Record<string, number> }>("compute", "limits"),
    cloud.get<Record<string, { limit: number; used: number }>>("network", `quotas/${project}/details`),
  ]);
  const shortages = Object.entries(needs).flatMap(([key, needed]) => {
    const limit =
      neutron[key]?.limit ?? nova[`maxTotal${key}`] ?? nova[`maxTotal${key}Size`] ?? nova[`max${key}`] ?? -1;
    const room = Math.max(0, limit - (neutron[key]?.used ?? nova[`total${key}Used`] ?? 0));
    return limit >= 0 && needed > room ? [`${needed} more ${described[key as keyof Needs]} with room for ${room}`] : [];
  });
  if (shortages.length > 0)
    throw new KeeladmError(`the project's quota is too small: the file needs ${shortages.join(", and ")}`);
}
