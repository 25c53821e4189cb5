import { ports } from "../../kubeadm/paths.ts";
import { familyOf } from "../../spec/cidr.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { isCloudError } from "./exchange.ts";
import { isNamed, type Resource, type Rule, type SecurityGroup } from "./resources.ts";
import type { Survey } from "./survey.ts";
import { parts, partsNamed } from "./tags.ts";
import { ownerTagFor, type CloudPool, type Work } from "./work.ts";

const fromRange = (cidr: string): Rule => ({
  direction: "ingress",
  ethertype: `IPv${familyOf(cidr)}`,
  remote_ip_prefix: cidr,
});

export const toPorts = (cidr: string, protocol: string, first: number, last: number = first): Rule => ({
  ...fromRange(cidr),
  protocol,
  port_range_min: first,
  port_range_max: last,
});

export interface WantedGroup {
  readonly part: string;
  readonly name: string;
  readonly pool: string;
  readonly rules: (ownId: string) => Rule[];
}

/** It lets the nodes and pods reach each other. */
export const nodesGroupOf = ({ name, network }: Cluster): WantedGroup => ({
  part: parts.nodes,
  name: `keeladm-${name}`,
  pool: "",
  rules: (id) => [
    ...["IPv4", "IPv6"].map((ethertype) => ({ direction: "ingress", ethertype, remote_group_id: id })),
    ...network.podCIDRs.map(fromRange),
  ],
});

/** The pool's own lets people in. */
export function groupsOf(cluster: Cluster, { name, role, ssh, openstack }: CloudPool): WantedGroup[] {
  const open = [ssh.port ?? 22, ...(role === "control-plane" ? [ports.api] : [])];
  const rules = (): Rule[] => open.flatMap((port) => openstack.allowFrom.map((cidr) => toPorts(cidr, "tcp", port)));
  return [
    nodesGroupOf(cluster),
    { part: parts.pool(name), name: `keeladm-${cluster.name}-${name}`, pool: name, rules },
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

const lacking = <T extends Rule>(these: readonly T[], others: readonly Rule[]): T[] =>
  these.filter((rule) => !others.some((other) => keyOf(other) === keyOf(rule)));

/** Egress rules are left as Neutron made them, and openings to their balancers. */
export function ruleChanges(
  group: SecurityGroup,
  wanted: WantedGroup,
  { openings }: Survey,
): { added: Rule[]; removed: string[] } {
  const current = group.security_group_rules.filter(
    ({ id, direction }) => direction === "ingress" && !openings.some((opening) => opening.id === id),
  );
  const rules = wanted.rules(group.id);
  return { added: lacking(rules, current), removed: lacking(current, rules).map(({ id }) => id) };
}

/** The ids that a port of the pool should have. A group that is missing stands as its name. */
export function groupIdsOf(cluster: Cluster, pool: CloudPool, found: Survey): string[] {
  return [
    ...groupsOf(cluster, pool).map(({ part }) => partsNamed(found.securityGroups, part)[0]?.id ?? part),
    ...pool.openstack.securityGroups.map(
      (wanted) => otherGroups(found).find((each) => isNamed(each, wanted))?.id ?? wanted,
    ),
  ];
}

export const otherGroups = ({ all, securityGroups }: Survey): Resource[] =>
  all.securityGroups.filter(({ id }) => !securityGroups.some((group) => group.id === id));

async function addRule({ cloud }: Work, { id }: Resource, rule: Rule): Promise<void> {
  const body = { security_group_rule: { ...rule, security_group_id: id } };
  await cloud.create("network", "security-group-rules", body).catch((error: unknown) => {
    if (!isCloudError(error, 409, "SecurityGroupRuleExists")) throw error;
  });
}

export function isGroupCurrent(wanted: WantedGroup, found: Survey): boolean {
  const [group] = partsNamed(found.securityGroups, wanted.part);
  return group !== undefined && Object.values(ruleChanges(group, wanted, found)).flat().length === 0;
}

export async function provideGroup(work: Work, wanted: WantedGroup, found: Survey): Promise<Resource> {
  const security_group = { name: wanted.name, description: ownerTagFor(work, wanted.part, wanted.pool) };
  const group =
    partsNamed(found.securityGroups, wanted.part)[0] ??
    (await work.cloud.create<SecurityGroup>("network", "security-groups", { security_group }));
  const { added, removed } = ruleChanges(group, wanted, found);
  for (const rule of added) await addRule(work, group, rule);
  for (const id of removed) await work.cloud.delete("network", `security-group-rules/${id}`);
  return group;
}

/** Rules in the nodes' group. An amphora dials the nodes from an address of their own subnet. */
export interface Opening {
  readonly part: string;
  readonly rules: readonly Rule[];
}

export function isOpen({ part, rules }: Opening, found: Survey): boolean {
  const current = partsNamed(found.openings, part);
  return lacking(rules, current).length + lacking(current, rules).length === 0;
}

export async function provideOpening(work: Work, { part, rules }: Opening, found: Survey): Promise<void> {
  const [group, current] = [
    await provideGroup(work, nodesGroupOf(work.cluster), found),
    partsNamed(found.openings, part),
  ];
  for (const rule of lacking(rules, current))
    await addRule(work, group, { ...rule, description: ownerTagFor(work, part) });
  for (const { id } of lacking(current, rules)) await work.cloud.delete("network", `security-group-rules/${id}`);
}
