import type { Cluster } from "../../spec/cluster.ts";
import { allFinished } from "../../wait.ts";
import type { Cloud } from "./cloud.ts";
import type {
  FloatingIp,
  LoadBalancer,
  Network,
  Port,
  Resource,
  Router,
  Rule,
  SecurityGroup,
  Server,
  Subnet,
} from "./resources.ts";
import { metadataKeys, ownedBy, parts, partsNamed, serverTag, type Owned } from "./tags.ts";

/** All that the project holds of one cluster. */
export interface Survey {
  readonly servers: readonly Owned<Server>[];
  readonly ports: readonly Owned<Port>[];
  readonly floatingIps: readonly Owned<FloatingIp>[];
  readonly securityGroups: readonly Owned<SecurityGroup>[];
  readonly serverGroups: readonly Owned[];
  readonly networks: readonly Owned<Network>[];
  readonly subnets: readonly Owned<Subnet>[];
  readonly routers: readonly Owned<Router>[];
  readonly balancers: readonly Owned<LoadBalancer>[];
  /** The rules that let balancers in. Each is made before its balancers, and goes after them. */
  readonly openings: readonly Owned<Rule & { readonly id: string }>[];
  /** Whoever has made it. */
  readonly all: {
    readonly networks: readonly Network[];
    readonly subnets: readonly Subnet[];
    readonly ports: readonly Port[];
    readonly floatingIps: readonly FloatingIp[];
    readonly securityGroups: readonly SecurityGroup[];
  };
}

export const everythingIn = ({ all: _all, ...owned }: Survey): Owned<{ readonly id: string }>[] =>
  Object.values(owned).flat();

export async function listBalancers(cloud: Cloud): Promise<LoadBalancer[]> {
  const query = { project_id: await cloud.projectId() };
  const listed = await cloud.list<LoadBalancer>("load-balancer", "lbaas/loadbalancers", query);
  return listed.filter(({ provisioning_status }) => provisioning_status !== "DELETED");
}

export async function survey(cloud: Cloud, { name, api }: Cluster): Promise<Survey> {
  const inProject = { project_id: await cloud.projectId() };
  const [listed, ports, floatingIps, securityGroups, serverGroups, networks, subnets] = await Promise.all([
    cloud.list<Server>("compute", "servers/detail", { tags: serverTag(name) }),
    cloud.list<Port>("network", "ports", inProject),
    cloud.list<FloatingIp>("network", "floatingips", inProject),
    cloud.list<SecurityGroup>("network", "security-groups", inProject),
    cloud.list<Resource>("compute", "os-server-groups"),
    cloud.list<Network>("network", "networks"),
    cloud.list<Subnet>("network", "subnets"),
  ]);
  // A shared network can be that of another project's cluster with this name.
  const isLocal = (each: object): boolean => "project_id" in each && each.project_id === inProject.project_id;
  const own = {
    ports: ownedBy(name, ports),
    floatingIps: ownedBy(name, floatingIps),
    securityGroups: ownedBy(name, securityGroups),
    serverGroups: ownedBy(name, serverGroups, (group) => group.name),
    networks: ownedBy(name, networks.filter(isLocal)),
    subnets: ownedBy(name, subnets.filter(isLocal)),
  };
  const openings = ownedBy(
    name,
    own.securityGroups.flatMap((group) => group.security_group_rules),
  );
  // A cluster that has no balancer must not depend on Octavia.
  const mayHaveBalancer = api.loadBalancer?.octavia ?? partsNamed(openings, parts.api)[0];
  const [servers, routers, balancers] = await Promise.all([
    withMissedServers(cloud, listed, own.ports),
    cloud.list<Router>("network", "routers", inProject),
    mayHaveBalancer ? listBalancers(cloud) : [],
  ]);
  return {
    ...own,
    servers: ownedBy(name, servers, ({ metadata }) => metadata[metadataKeys.tag]),
    routers: ownedBy(name, routers),
    balancers: ownedBy(name, balancers),
    openings,
    all: { networks, subnets, ports, floatingIps, securityGroups },
  };
}

/** A listing can miss a new server, and one whose tags someone has changed. It leaves out why one was never placed. */
async function withMissedServers(cloud: Cloud, listed: readonly Server[], ports: readonly Port[]): Promise<Server[]> {
  const seen = new Set(listed.map(({ id }) => id));
  const missed = ports.map(({ device_id }) => device_id).filter((id) => id !== "" && !seen.has(id));
  const read = (id: string): Promise<Server | undefined> => cloud.get<Server>("compute", `servers/${id}`);
  const found = await allFinished([
    ...listed.map(async (server) => (server.status === "ERROR" ? read(server.id) : server)),
    ...missed.map(read),
  ]);
  return found.flatMap((server) => server ?? []).filter(({ status }) => status !== "DELETED");
}
