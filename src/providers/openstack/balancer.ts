// The Octavia balancer in front of the API servers.
import { KeeladmError } from "../../errors.ts";
import { ports } from "../../kubeadm/paths.ts";
import { familyOf, prefixLength } from "../../spec/cidr.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { waitUntilClear } from "../../wait.ts";
import { provideFloatingIp } from "./addresses.ts";
import type { Cloud } from "./cloud.ts";
import type { Layout } from "./layout.ts";
import { floatingNetworkOf, subnetsOf } from "./network.ts";
import { fixedIpOf, partsOf } from "./parts.ts";
import { sameSet, type LoadBalancer, type Resource, type Subnet } from "./resources.ts";
import { isOpen, toPorts, type Opening } from "./security-groups.ts";
import type { Survey } from "./survey.ts";
import { parts, partsNamed } from "./tags.ts";
import { cloudControlPlanes, cloudPools, ownerTagFor, waiting, type Work } from "./work.ts";

/** Octavia's own 50 s would end a quiet `kubectl logs -f`. */
const idleMs = 24 * 3600 * 1000;

interface Attached extends Resource {
  readonly loadbalancers: readonly { readonly id: string }[];
}

interface Listener extends Attached {
  readonly protocol_port: number;
  readonly default_pool_id: string | null;
  readonly timeout_client_data: number | null;
  readonly timeout_member_data: number | null;
  readonly allowed_cidrs?: readonly string[] | null;
}

interface Pool extends Attached {
  readonly healthmonitor_id: string | null;
}

interface Member {
  readonly name: string;
  readonly address: string;
}

/** A balancer, with what it holds. */
export interface Balancer extends LoadBalancer {
  readonly listener: Listener | undefined;
  readonly pool: Pool | undefined;
  readonly members: readonly Member[];
}

export interface BalancerView {
  readonly found: Survey;
  readonly layout: Layout;
  readonly balancer: Balancer | undefined;
}

export async function readBalancer(cloud: Cloud, { balancers: [balancer] }: Survey): Promise<Balancer | undefined> {
  if (!balancer) return undefined;
  const query = { project_id: await cloud.projectId() };
  const attached = async <T extends Attached>(kind: string): Promise<T[]> =>
    (await cloud.list<T>("load-balancer", `lbaas/${kind}`, query)).filter(({ loadbalancers }) =>
      loadbalancers.some(({ id }) => id === balancer.id),
    );
  const [listeners, pools] = await Promise.all([attached<Listener>("listeners"), attached<Pool>("pools")]);
  const listener = listeners.find(({ protocol_port }) => protocol_port === ports.api);
  const pool = pools.find(({ id }) => id === listener?.default_pool_id);
  const members = pool ? await cloud.list<Member>("load-balancer", `lbaas/pools/${pool.id}/members`) : [];
  return { ...balancer, listener, pool, members };
}

/** A floating IP outlives its balancer, so the certificates stay right while that is made anew. */
export const apiAddressOf = ({ api }: Cluster, { floatingIps, balancers }: Survey): string | undefined =>
  api.loadBalancer?.octavia &&
  (partsNamed(floatingIps, parts.api)[0]?.floating_ip_address ?? balancers[0]?.vip_address);

/** OVN balances in the switch. It has no timeouts and no HTTP, and the security groups see each client's own address. */
const isOvn = ({ provider }: LoadBalancer): boolean => provider === "ovn";

function subnetsFor(cluster: Cluster, found: Survey): Subnet[] {
  const pool = cloudControlPlanes(cluster);
  return pool ? subnetsOf(cluster, pool, found) : [];
}

export const balancerOpening = (cluster: Cluster, found: Survey): Opening => ({
  part: parts.api,
  rules: subnetsFor(cluster, found).map(({ cidr }) => toPorts(cidr, "tcp", ports.api)),
});

/** An empty list lets everyone in, so the nodes' own subnet stands in any that should not. */
function allowedRanges(cluster: Cluster, found: Survey): string[] {
  const own = subnetsFor(cluster, found).map(({ cidr }) => cidr);
  const listed = cloudPools(cluster)
    .flatMap(({ role, openstack }) => (role === "control-plane" ? openstack.allowFrom : []))
    .filter((cidr) => familyOf(cidr) === familyOf(own[0] ?? ""));
  return listed.some((cidr) => prefixLength(cidr) === 0) ? [] : [...new Set([...listed, ...own])];
}

function isListenerCurrent(balancer: Balancer, allowed: readonly string[]): boolean {
  const { timeout_client_data, timeout_member_data, allowed_cidrs } = balancer.listener ?? {};
  const waitsLong = timeout_client_data === idleMs && timeout_member_data === idleMs;
  return isOvn(balancer) || (waitsLong && sameSet(allowed_cidrs ?? [], allowed));
}

/** One that has left the file serves until it is pruned. */
export function memberNames({ layout, balancer }: BalancerView): string[] {
  const staying = layout.surplus.filter(
    ({ name, replaced }) => !replaced && balancer?.members.some((member) => member.name === name),
  );
  return [...layout.wanted.filter(({ pool }) => pool.role === "control-plane"), ...staying].map(({ name }) => name);
}

function wantedMembers(cluster: Cluster, view: BalancerView): Member[] {
  return memberNames(view).flatMap((name) => {
    const { ip_address: address, subnet_id } = fixedIpOf(cluster, partsOf(view.found, name).port) ?? {};
    return address === undefined ? [] : { name, address, subnet_id, protocol_port: ports.api };
  });
}

function hasWantedMembers(cluster: Cluster, view: BalancerView): boolean {
  const keyOf = ({ name, address }: Member): string => `${name} ${address}`;
  return sameSet((view.balancer?.members ?? []).map(keyOf), wantedMembers(cluster, view).map(keyOf));
}

export const isLost = ({ provisioning_status }: LoadBalancer): boolean =>
  ["ERROR", "PENDING_DELETE"].includes(provisioning_status);

/** Why `provideBalancer` is due, if it is. */
export function balancerDrift(cluster: Cluster, view: BalancerView): string | undefined {
  const { found, balancer } = view;
  if (!balancer) return "the API's balancer does not exist yet";
  if (isLost(balancer)) return `the API's balancer is in ${balancer.provisioning_status}; makes it anew`;
  const [floatingIp] = partsNamed(found.floatingIps, parts.api);
  const faults = {
    "security group rule": !isOpen(balancerOpening(cluster, found), found),
    listener: !balancer.listener || !isListenerCurrent(balancer, allowedRanges(cluster, found)),
    "health check": !balancer.pool?.healthmonitor_id,
    members: !hasWantedMembers(cluster, view),
    "floating IP": floatingNetworkOf(cluster, found) ? floatingIp?.port_id !== balancer.vip_port_id : floatingIp,
  };
  const stale = Object.entries(faults).flatMap(([what, isStale]) => (isStale ? what : []));
  return stale.length > 0 ? `the API's balancer is out of date: ${stale.join(", ")}` : undefined;
}

/** Octavia refuses every change until it has carried out the last. Returns `undefined` once the balancer is gone. */
async function settled({ cloud, signal }: Work, { id, name }: Resource): Promise<LoadBalancer | undefined> {
  let current: LoadBalancer | undefined;
  const obstacle = async (): Promise<string | undefined> => {
    current = await cloud.get<LoadBalancer>("load-balancer", `lbaas/loadbalancers/${id}`);
    return current?.provisioning_status.startsWith("PENDING") ? `it is ${current.provisioning_status}` : undefined;
  };
  await waitUntilClear(obstacle, { ...waiting, what: `the balancer ${name}`, signal });
  return current?.provisioning_status === "DELETED" ? undefined : current;
}

async function active(work: Work, balancer: Resource): Promise<LoadBalancer> {
  const current = await settled(work, balancer);
  if (current?.provisioning_status === "ACTIVE") return current;
  throw new KeeladmError(`the balancer ${balancer.name} is ${current ? "in ERROR" : "gone"}`, {
    hint: "The next `keeladm apply` makes it anew.",
  });
}

export async function deleteBalancer(work: Work, balancer: Resource): Promise<void> {
  if (!(await settled(work, balancer))) return;
  await work.cloud.delete("load-balancer", `lbaas/loadbalancers/${balancer.id}?cascade=true`);
  if (await settled(work, balancer)) throw new KeeladmError(`Octavia could not delete the balancer ${balancer.id}`);
}

/** It takes the address of the one that was lost, since without a floating IP that is what kubeconfigs dial. */
async function createBalancer(work: Work, found: Survey, lost: LoadBalancer | undefined): Promise<Balancer> {
  const { cloud, cluster } = work;
  const loadbalancer = {
    name: `keeladm-${cluster.name}-api`,
    description: ownerTagFor(work, parts.api),
    vip_subnet_id: subnetsFor(cluster, found)[0]?.id,
    vip_address: (!floatingNetworkOf(cluster, found) && lost?.vip_address) || undefined,
    provider: cluster.api.loadBalancer?.octavia?.provider,
  };
  const made = await cloud.create<Resource>("load-balancer", "lbaas/loadbalancers", { loadbalancer });
  return { ...(await active(work, made)), listener: undefined, pool: undefined, members: [] };
}

/** All of it but its opening and its members. */
export async function provideBalancer(work: Work, { found, balancer: before }: BalancerView): Promise<void> {
  const { cloud, cluster } = work;
  if (before && isLost(before)) await deleteBalancer(work, before);
  const balancer =
    before && !isLost(before)
      ? { ...before, ...(await active(work, before)) }
      : await createBalancer(work, found, before);
  const change = async <T>(call: Promise<T>): Promise<T> => {
    const answer = await call;
    await active(work, balancer);
    return answer;
  };
  const add = (kind: string, fields: object): Promise<Resource> =>
    change(cloud.create("load-balancer", `lbaas/${kind}s`, { [kind]: { name: balancer.name, ...fields } }));

  const allowed_cidrs = allowedRanges(cluster, found);
  const settings = isOvn(balancer) ? {} : { timeout_client_data: idleMs, timeout_member_data: idleMs, allowed_cidrs };
  const { id: listener_id } =
    balancer.listener ??
    (await add("listener", { loadbalancer_id: balancer.id, protocol: "TCP", protocol_port: ports.api, ...settings }));
  if (balancer.listener && !isListenerCurrent(balancer, allowed_cidrs))
    await change(cloud.send("load-balancer", "PUT", `lbaas/listeners/${listener_id}`, { listener: settings }));

  const lb_algorithm = isOvn(balancer) ? "SOURCE_IP_PORT" : "ROUND_ROBIN";
  const { id: pool_id } = balancer.pool ?? (await add("pool", { listener_id, protocol: "TCP", lb_algorithm }));
  // Two failures fit in the five seconds for which an API server still serves after its /readyz has begun to fail.
  const pace = { delay: 2, timeout: 2, max_retries: 1, max_retries_down: 2 };
  const probe = isOvn(balancer) ? { type: "TCP" } : { type: "HTTPS", url_path: "/readyz" };
  if (!balancer.pool?.healthmonitor_id) await add("healthmonitor", { pool_id, ...pace, ...probe });

  const network = floatingNetworkOf(cluster, found);
  await provideFloatingIp(work, { part: parts.api, portId: balancer.vip_port_id, network }, found);
}

/** A machine is a member from when it has a port. The health check keeps requests from it until it serves. */
export async function keepMembers(work: Work, view: BalancerView): Promise<void> {
  const [{ cloud, cluster }, { balancer }] = [work, view];
  if (!balancer?.pool || isLost(balancer) || hasWantedMembers(cluster, view)) return;
  await active(work, balancer);
  const members = wantedMembers(cluster, view);
  await cloud.send("load-balancer", "PUT", `lbaas/pools/${balancer.pool.id}/members`, { members });
  await active(work, balancer);
}

export const hasBalancerParts = ({ balancers, floatingIps, openings }: Survey): boolean =>
  [...balancers, ...floatingIps, ...openings].some(({ tag }) => tag.part === parts.api);

export async function removeBalancer(work: Work, { balancers, floatingIps, openings }: Survey): Promise<void> {
  for (const { id } of partsNamed(floatingIps, parts.api)) await work.cloud.delete("network", `floatingips/${id}`);
  for (const balancer of balancers) await deleteBalancer(work, balancer);
  for (const { id } of partsNamed(openings, parts.api))
    await work.cloud.delete("network", `security-group-rules/${id}`);
}
