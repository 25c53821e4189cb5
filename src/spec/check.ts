import { checkBackups } from "./checks/backups.ts";
import { checkHosted } from "./checks/hosted.ts";
import { checkNetwork } from "./checks/network.ts";
import { checkSelfJoin } from "./checks/self-join.ts";
import { contains, familyOf } from "./cidr.ts";
import type { ListedHost, Taint } from "./cluster.ts";
import { emptyFlag, findingAt, formatPath, type Finding, type Path } from "./file-error.ts";
import { limits } from "./limits.ts";
import { checkOpenStack } from "./openstack/check.ts";
import { resolveHosts, resolveNetwork, sizeOf, taintId } from "./resolve.ts";
import type { ClusterFile, PoolEntry } from "./schema.ts";
import { checkWorkloads } from "./workloads/check.ts";

type Spec = ClusterFile["spec"];
type Keyed = readonly [key: string | undefined, path: Path];

const poolsPath = ["spec", "pools"];
const sources = ["hosts", "local", "openstack", "selfJoin", "provider", "hosted"] as const;

/** What is wrong with a file whose values are each right on their own. */
export function findErrors(file: ClusterFile): Finding[] {
  const { metadata, spec } = file;
  const tooLarge = checkSize(spec);
  if (tooLarge.length > 0) return tooLarge;
  return [
    ...checkPools(spec),
    ...checkHosted(file),
    ...checkMadeMachines(metadata.name, spec),
    ...checkOpenStack(spec),
    ...checkHosts(spec),
    ...checkKubeletFlags(spec),
    ...checkNetwork(spec, total(spec.pools)),
    ...checkAddons(spec),
    ...checkArtifacts(spec),
    ...checkVirtualIps(spec),
    ...checkBackups(spec.backups),
    ...checkWorkloads(spec),
  ];
}

export function findWarnings({ spec }: ClusterFile): Finding[] {
  const count = spec.pools.find(({ hosted }) => hosted)?.hosted?.replicas ?? total(spec.pools.filter(isControlPlane));
  if (count === 0 || count % 2 === 1) return [];
  const message = `${count} control planes survive no more failures than ${count - 1}; etcd wants an odd number`;
  return [{ path: [...poolsPath, spec.pools.findIndex(isControlPlane)], message }];
}

const isControlPlane = (pool: PoolEntry): boolean => pool.role === "control-plane";
const total = (pools: readonly PoolEntry[]): number => pools.reduce((sum, pool) => sum + sizeOf(pool), 0);

function checkSize({ pools }: Spec): Finding[] {
  const [kind, limit] = pools.some((pool) => pool.local) ? ["local hosts", limits.localHosts] : ["hosts", limits.hosts];
  if (total(pools) <= limit) return [];
  return [{ path: poolsPath, atKey: true, message: `${total(pools)} ${kind} are listed; the limit is ${limit}` }];
}

function* checkPools({ pools, runtime }: Spec): Generator<Finding> {
  if (total(pools.filter(isControlPlane)) === 0 && !pools.some(({ hosted }) => hosted)) {
    yield { path: poolsPath, atKey: true, message: "no control plane is listed; add a pool with role: control-plane" };
  }
  yield* repeats(
    "the pool name",
    pools.map((pool, index): Keyed => [pool.name, [...poolsPath, index, "name"]]),
  );
  const firstLocal = pools.find((pool) => pool.local)?.local;
  for (const [index, pool] of pools.entries()) {
    const path = [...poolsPath, index];
    if (sources.filter((source) => pool[source]).length !== 1) {
      yield { path, message: `pool ${pool.name} needs exactly one source of machines: ${sources.join(", ")}` };
    } else if (firstLocal && !pool.local && !pool.selfJoin && !pool.hosted) {
      yield { path, message: `pool ${pool.name} lists servers, which cannot reach the local hosts of another pool` };
    }
    if (pool.selfJoin) yield* checkSelfJoin(pool, path);
    if (pool.local && pool.local.routeOut !== firstLocal?.routeOut) {
      yield { path: [...path, "local"], message: "local pools share one network, so routeOut must be the same in all" };
    }
    if (pool.maxUnavailable && isControlPlane(pool)) {
      yield {
        path: [...path, "maxUnavailable"],
        message: "control planes always go one at a time; maxUnavailable is for workers",
      };
    }
    if (pool.schedulable === false && !isControlPlane(pool)) {
      yield { path: [...path, "schedulable"], message: "schedulable is for control planes; give workers a taint" };
    }
    yield* repeatedTaints(pool.taints, path);
    for (const [at, host] of (pool.hosts ?? []).entries())
      if ("taints" in host) yield* repeatedTaints(host.taints ?? [], [...path, "hosts", at]);
    yield* repeats(
      "the file",
      pool.files.map((file, at): Keyed => [file.path, [...path, "files", at]]),
    );
    const own = pool.files.findIndex((file) => file.path === "/etc/containerd/config.toml");
    if (own >= 0 && Object.keys({ ...runtime.configuration, ...pool.runtime.configuration }).length > 0)
      yield {
        path: [...path, "files", own],
        message: "this file and runtime.configuration both configure containerd; keep one",
      };
  }
}

const repeatedTaints = (taints: readonly Taint[], path: Path): Generator<Finding> =>
  repeats(
    "the taint",
    taints.map((taint, at): Keyed => [taintId(taint), [...path, "taints", at]]),
  );

/** Only a pool may leave a flag empty, and only to take away one that all pools have. */
function* checkKubeletFlags({ kubelet, pools }: Spec): Generator<Finding> {
  for (const [index, { extraArgs }] of [kubelet, ...pools.map((pool) => pool.kubelet)].entries()) {
    const parent = [...(index === 0 ? ["spec"] : [...poolsPath, index - 1]), "kubelet", "extraArgs"];
    for (const [name, value] of Object.entries(extraArgs))
      if ((value ?? kubelet.extraArgs[name]) === undefined) yield findingAt([...parent, name], emptyFlag);
  }
}

/** Their nodes are named CLUSTER-POOL-NUMBER. */
function* checkMadeMachines(cluster: string, { pools }: Spec): Generator<Finding> {
  for (const [index, { name, openstack, provider }] of pools.entries()) {
    const longest = `${cluster}-${name}-${(openstack ?? provider)?.count}`;
    if ((openstack ?? provider) && longest.length > 63)
      yield { path: [...poolsPath, index, "name"], message: `the node name ${longest} would be over 63 characters` };
  }
}

function* checkHosts(spec: Spec): Generator<Finding> {
  const hosts = spec.pools.flatMap((pool, poolIndex) =>
    (pool.hosts ?? []).flatMap((entry, index) =>
      resolveHosts(entry, { ...spec.ssh, ...pool.ssh }).map((host) => ({
        host,
        path: [...poolsPath, poolIndex, "hosts", index],
      })),
    ),
  );
  yield* repeats(
    "the host",
    hosts.map(({ host, path }): Keyed => [destinationOf(host), path]),
  );
  yield* repeats(
    "the node name",
    hosts.map(({ host, path }): Keyed => [host.name, [...path, "name"]]),
  );
  yield* repeats(
    "the address",
    hosts.map(({ host, path }): Keyed => [host.privateAddress, [...path, "privateAddress"]]),
  );
  const { podCIDRs, serviceCIDRs } = resolveNetwork(spec);
  const [ranges, family] = [[...podCIDRs, ...serviceCIDRs], familyOf(podCIDRs[0] ?? "")];
  for (const { host, path } of hosts) {
    const address = host.privateAddress ?? host.address;
    const range = ranges.find((cidr) => contains(cidr, address));
    if (range) yield { path, message: `${address} lies inside the cluster's own range ${range}; change spec.network` };
    if (host.privateAddress && familyOf(host.privateAddress) !== family)
      yield {
        path: [...path, "privateAddress"],
        message: `privateAddress must be IPv${family}, as the first pod range is`,
      };
    if (spec.api.loadBalancer?.keepalived?.addresses.includes(address))
      yield { path, message: `${address} is also the virtual IP, which must be an address that no host has` };
  }
}

/** The network plugin is an add-on too. */
function checkAddons({ addons, network }: Spec): Generator<Finding> {
  return repeats("the add-on", [
    [network.cni.name, ["spec", "network", "cni"]],
    ...addons.map(({ name }, index): Keyed => [name, ["spec", "addons", index, "name"]]),
  ]);
}

/** Two entries are one host if ssh would dial the same place, whoever logs in. */
export function destinationOf({ address, ssh }: Pick<ListedHost, "address" | "ssh">): string {
  const port = ssh.port === undefined || ssh.port === 22 ? "" : ` port ${ssh.port}`;
  return `${address.toLowerCase()}${port}${ssh.jumpHost ? ` behind ${ssh.jumpHost.address}` : ""}`;
}

function* repeats(what: string, entries: readonly Keyed[]): Generator<Finding> {
  const firstAt = new Map<string, Path>();
  for (const [key, path] of entries) {
    if (key === undefined) continue;
    const first = firstAt.get(key);
    if (first) yield { path, message: `${what} ${key} is listed twice; the first is ${formatPath(first)}` };
    else firstAt.set(key, path);
  }
}

function* checkArtifacts({ artifacts }: Spec): Generator<Finding> {
  const at = (index: number): Path => ["spec", "artifacts", "registries", index, "host"];
  yield* repeats(
    "the registry",
    artifacts.registries.map(({ host }, index): Keyed => [host, at(index)]),
  );
}

function* checkVirtualIps(spec: Spec): Generator<Finding> {
  const listed = (spec.api.loadBalancer?.keepalived?.addresses ?? []).map((address, index): Keyed => [
    address,
    ["spec", "api", "loadBalancer", "keepalived", "addresses", index],
  ]);
  yield* repeats("the virtual IP", listed);
}
