import { addressesIn } from "./addresses.ts";
import type { Kubernetes, ListedHost, Pool, SshSettings, Taint } from "./cluster.ts";
import type { ClusterFile, PoolEntry } from "./schema.ts";

type HostEntry = NonNullable<PoolEntry["hosts"]>[number];

export const controlPlaneRole = "node-role.kubernetes.io/control-plane";
const controlPlaneTaint: Taint = { key: controlPlaneRole, effect: "NoSchedule" };

export function sizeOf(pool: PoolEntry): number {
  return (pool.local?.count ?? 0) + (pool.hosts ?? []).reduce((sum, { address }) => sum + address.count, 0);
}

export function resolveKubernetes({ spec: { kubernetes, network } }: ClusterFile): Kubernetes {
  const { enabled = network.cni.name !== "cilium", mode } = kubernetes.kubeProxy;
  return { ...kubernetes, kubeProxy: { enabled, mode } };
}

/** Expands ranges, and hands the file's defaults down to each pool and host. */
export function resolvePools({ spec }: ClusterFile): Pool[] {
  const hasWorkers = spec.pools.some((pool) => pool.role === "worker" && sizeOf(pool) > 0);
  return spec.pools.map(({ schedulable = !hasWorkers, hosts, ...pool }) => {
    const ssh = { ...spec.ssh, ...pool.ssh };
    const reserved = pool.role === "control-plane" && !schedulable && !pool.taints.some(isControlPlaneTaint);
    return {
      ...pool,
      ssh,
      taints: reserved ? [controlPlaneTaint, ...pool.taints] : pool.taints,
      ...(hosts && { hosts: hosts.flatMap((entry) => resolveHosts(entry, ssh)) }),
    };
  });
}

function isControlPlaneTaint({ key, effect }: Taint): boolean {
  return key === controlPlaneTaint.key && effect === controlPlaneTaint.effect;
}

export function resolveHosts({ address: range, ...entry }: HostEntry, inherited: SshSettings): ListedHost[] {
  const { address: _first, count: _count, ...login } = range;
  const ssh = { ...inherited, ...("ssh" in entry && entry.ssh), ...login };
  return addressesIn(range).map((address) => ({ ...entry, address, ssh }));
}
