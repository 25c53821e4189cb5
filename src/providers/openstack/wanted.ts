import { familyOf } from "../../spec/cidr.ts";
import type { Cluster, OpenStackPool, Pool } from "../../spec/cluster.ts";
import { machineNames } from "../machine.ts";
import {
  metadataKeys,
  partsNamed,
  type FloatingIp,
  type Owned,
  type Port,
  type Rule,
  type SecurityGroup,
  type Server,
  type Survey,
} from "./survey.ts";

export type CloudPool = Pool & { readonly openstack: OpenStackPool };

export const cloudPools = ({ pools }: Cluster): CloudPool[] =>
  pools.filter((pool): pool is CloudPool => pool.openstack !== undefined);

export const wantedMachines = (cluster: Cluster): { name: string; pool: CloudPool }[] =>
  cloudPools(cluster).flatMap((pool) =>
    machineNames(cluster.name, pool.name, pool.openstack.count).map((name) => ({ name, pool })),
  );

/** The parts that are no machine. A colon is in no machine's name. */
export const parts = {
  nodes: "group:",
  pool: (name: string): string => `group:${name}`,
  spread: "spread:",
  virtualIp: (address: string): string => `virtual-ip:${address}`,
} as const;

export const isMachinePart = (part: string): boolean => !part.includes(":");

export const virtualIpsOn = ({ api }: Cluster, { role }: Pool): readonly string[] =>
  role === "control-plane" ? (api.loadBalancer?.keepalived.addresses ?? []) : [];

/** Neutron drops what a port sends from any other address, and pods' packets may be routed as they are. */
export const addressPairsOf = (cluster: Cluster, pool: Pool): string[] => [
  ...cluster.network.podCIDRs,
  ...virtualIpsOn(cluster, pool),
];

const fromRange = (cidr: string): Rule => ({
  direction: "ingress",
  ethertype: `IPv${familyOf(cidr)}`,
  remote_ip_prefix: cidr,
});

export interface WantedGroup {
  readonly part: string;
  readonly name: string;
  readonly pool: string;
  readonly rules: (ownId: string) => Rule[];
}

/** One lets the nodes and pods reach each other, and the pool's own lets people in. */
export function groupsOf(cluster: Cluster, { name, role, ssh, openstack }: CloudPool): WantedGroup[] {
  const among = (id: string): Rule[] =>
    ["IPv4", "IPv6"].map((ethertype) => ({ direction: "ingress", ethertype, remote_group_id: id }));
  const open = [ssh.port ?? 22, ...(role === "control-plane" ? [6443] : [])];
  return [
    {
      part: parts.nodes,
      name: `keeladm-${cluster.name}`,
      pool: "",
      rules: (id) => [...among(id), ...cluster.network.podCIDRs.map(fromRange)],
    },
    {
      part: parts.pool(name),
      name: `keeladm-${cluster.name}-${name}`,
      pool: name,
      rules: () =>
        open.flatMap((port) =>
          openstack.allowFrom.map((cidr) => ({
            ...fromRange(cidr),
            protocol: "tcp",
            port_range_min: port,
            port_range_max: port,
          })),
        ),
    },
  ];
}

const keyOf = (rule: Rule): string =>
  [
    rule.ethertype,
    rule.protocol,
    rule.port_range_min,
    rule.port_range_max,
    rule.remote_ip_prefix,
    rule.remote_group_id,
  ].join(" ");

/** Egress rules are left as Neutron made them. */
export function ruleChanges(group: SecurityGroup, wanted: WantedGroup): { added: Rule[]; removed: string[] } {
  const [rules, current] = [
    wanted.rules(group.id),
    group.security_group_rules.filter(({ direction }) => direction === "ingress"),
  ];
  const lacking = <T extends Rule>(these: readonly T[], others: readonly Rule[]): T[] =>
    these.filter((rule) => !others.some((other) => keyOf(other) === keyOf(rule)));
  return { added: lacking(rules, current), removed: lacking(current, rules).map(({ id }) => id) };
}

/** The ids that a port of the pool should have. A group that is missing stands as its name. */
export function groupIdsOf(cluster: Cluster, pool: CloudPool, { securityGroups, otherGroups }: Survey): string[] {
  return [
    ...groupsOf(cluster, pool).map(({ part }) => partsNamed(securityGroups, part)[0]?.id ?? part),
    ...pool.openstack.securityGroups.map(
      (wanted) => otherGroups.find(({ id, name }) => [id, name].includes(wanted))?.id ?? wanted,
    ),
  ];
}

const sameSet = (a: readonly string[], b: readonly string[]): boolean =>
  [...new Set(a)].sort().join() === [...new Set(b)].sort().join();

export function isPortCurrent(port: Port, cluster: Cluster, pool: CloudPool, found: Survey): boolean {
  const pairs = (port.allowed_address_pairs ?? []).map(({ ip_address }) => ip_address);
  return (
    sameSet(port.security_groups, groupIdsOf(cluster, pool, found)) && sameSet(pairs, addressPairsOf(cluster, pool))
  );
}

export interface MachineParts {
  readonly server: Owned<Server> | undefined;
  readonly port: Owned<Port> | undefined;
  readonly floatingIp: Owned<FloatingIp> | undefined;
  /** Servers of the same name that never became the machine, as when two first runs crossed. */
  readonly strays: readonly Owned<Server>[];
}

/** Whether keeladm has yet to log in and replace its host key, and so has put nothing on it. */
export const isUntouched = ({ metadata }: Server): boolean => metadata[metadataKeys.injectedKey] !== undefined;
export const isGoing = (server: Server): boolean =>
  server["OS-EXT-STS:task_state"] === "deleting" || server.status === "SOFT_DELETED";
export const isBeyondRepair = (server: Server): boolean => server.status === "ERROR" || isGoing(server);

export function partsOf({ servers, ports, floatingIps }: Survey, name: string): MachineParts {
  const rank = (server: Server): number => (isUntouched(server) ? (server.status === "ERROR" ? 2 : 1) : 0);
  const [server, ...others] = partsNamed(servers, name).sort((a, b) => rank(a) - rank(b));
  const named = partsNamed(ports, name);
  const port = named.find(({ device_id }) => device_id === server?.id) ?? named[0];
  return { server, port, floatingIp: partsNamed(floatingIps, name)[0], strays: others.filter(isUntouched) };
}
