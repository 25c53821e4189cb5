import { apply as mergePatch } from "tiny-merge-patch";
import { addressesIn } from "./addresses.ts";
import { familyOf } from "./cidr.ts";
import type {
  Api,
  Artifacts,
  Cluster,
  Flags,
  Hosted,
  Kubelet,
  Kubernetes,
  ListedHost,
  Network,
  OpenStackPool,
  OwnLabelsAndTaints,
  Pool,
  SshSettings,
  Taint,
} from "./cluster.ts";
import { defaultNetwork } from "./openstack/schema.ts";
import type { OpenStackSettings } from "./openstack/settings.ts";
import { stacked } from "./reading/tree.ts";
import type { ClusterFile, PoolEntry } from "./schema.ts";

type HostEntry = NonNullable<PoolEntry["hosts"]>[number];

export const controlPlaneRole = "node-role.kubernetes.io/control-plane";
const controlPlaneTaint: Taint = { key: controlPlaneRole, effect: "NoSchedule" };

export function sizeOf(pool: PoolEntry): number {
  return (
    ((pool.local ?? pool.openstack ?? pool.provider)?.count ?? 0) +
    (pool.hosts ?? []).reduce((sum, { address }) => sum + address.count, 0)
  );
}

const cloudProviderOf = ({ spec }: ClusterFile): Kubernetes["cloudProvider"] =>
  spec.openstack?.cloudController ? "external" : spec.kubernetes.cloudProvider;

const withCloudProvider = <T extends { extraArgs: Flags }>(settings: T, file: ClusterFile): T =>
  cloudProviderOf(file)
    ? { ...settings, extraArgs: { "cloud-provider": "external", ...settings.extraArgs } }
    : settings;

export function resolveKubernetes(file: ClusterFile): Kubernetes {
  const { kubernetes, network } = file.spec;
  const { enabled = network.cni.name !== "cilium", mode } = kubernetes.kubeProxy;
  const controllerManager = withCloudProvider(kubernetes.controllerManager, file);
  const cloudProvider = cloudProviderOf(file);
  return { ...kubernetes, ...(cloudProvider && { cloudProvider }), controllerManager, kubeProxy: { enabled, mode } };
}

export function resolveOpenStack({ openstack, pools }: ClusterFile["spec"]): OpenStackSettings {
  const namesNone = pools.some((pool) => pool.openstack && pool.openstack.network === undefined);
  return { cloudConfig: {}, ...(namesNone && { network: defaultNetwork }), ...openstack };
}

function withZones({ availabilityZone, ...pool }: NonNullable<PoolEntry["openstack"]>): OpenStackPool {
  return availabilityZone === undefined ? pool : { ...pool, availabilityZones: [availabilityZone] };
}

const standardRanges = {
  podCIDRs: { 4: "10.244.0.0/16", 6: "fd00:10:244::/56" },
  serviceCIDRs: { 4: "10.96.0.0/16", 6: "fd00:10:96::/112" },
} as const;

/** Ranges that are left out follow the families of those that are given. */
export function resolveNetwork({ network }: ClusterFile["spec"]): Network {
  const families = (network.podCIDRs ?? network.serviceCIDRs)?.map(familyOf) ?? [4];
  const rangesOf = (key: keyof typeof standardRanges): string[] =>
    network[key] ?? families.map((family) => standardRanges[key][family]);
  return { ...network, podCIDRs: rangesOf("podCIDRs"), serviceCIDRs: rangesOf("serviceCIDRs") };
}

/** Exposed names and virtual IPs go into the certificates. People dial the first of them unless the file names something else. */
export function resolveApi(file: ClusterFile): Api {
  const [{ metadata, spec }, hosted] = [file, resolveHosted(file)];
  const { expose: given, ...api } = spec.api;
  const serverName = given?.hosts.find((host) => !host.startsWith("*")) ?? "";
  const { kubeconfig = "", context, namespace = "" } = hosted ?? given ?? {};
  const place = { kubeconfig, ...(context !== undefined && { context }), namespace };
  const expose = given && { ...given, ...place, service: given.service ?? metadata.name, serverName };
  const virtualIps = api.loadBalancer?.keepalived?.addresses ?? [];
  const [endpoint] = [
    ...(expose ? [{ host: serverName, port: 443 }] : []),
    ...virtualIps.map((host) => ({ host, port: 6443 })),
  ];
  const extraSANs = [...api.extraSANs, ...virtualIps, ...(expose?.hosts ?? [])];
  return { ...(endpoint && { endpoint }), ...api, extraSANs, ...(expose && { expose }) };
}

/** The cluster once a provider has made its API's balancer, whose address no file can know. */
export function withBalancerAt(cluster: Cluster, host: string | undefined): Cluster {
  if (host === undefined) return cluster;
  const { endpoint = { host, port: 6443 }, extraSANs } = cluster.api;
  return { ...cluster, api: { ...cluster.api, endpoint, extraSANs: [...extraSANs, host] } };
}

function resolveHosted({ metadata, spec }: ClusterFile): Hosted | undefined {
  const hosted = spec.pools.find((pool) => pool.hosted)?.hosted;
  return hosted && { ...hosted, namespace: hosted.namespace ?? spec.api.expose?.namespace ?? metadata.name };
}

export const hostedOf = ({ pools }: { readonly pools: readonly Pool[] }): Hosted | undefined =>
  pools.find((pool) => pool.hosted)?.hosted;

export function resolveArtifacts({ artifacts, pools }: ClusterFile["spec"]): Artifacts {
  return { from: pools.some(({ local }) => local) ? "packages" : "upstream", ...artifacts };
}

/** Expands ranges, and hands the file's defaults down to each pool and host. */
export function resolvePools(file: ClusterFile): Pool[] {
  const { spec } = file;
  const hasWorkers = spec.pools.some((pool) => pool.role === "worker" && (pool.selfJoin ?? sizeOf(pool) > 0));
  return spec.pools.map(({ schedulable = !hasWorkers, hosts, hosted, ...pool }) => {
    const ssh = { ...spec.ssh, ...pool.ssh };
    const reserved = pool.role === "control-plane" && !schedulable && !pool.taints.some(isControlPlaneTaint);
    return {
      ...pool,
      ssh,
      kubelet: withCloudProvider(mergeKubelets(spec.kubelet, pool.kubelet), file),
      runtime: mergePatch(spec.runtime, pool.runtime) as Pool["runtime"],
      taints: reserved ? [controlPlaneTaint, ...pool.taints] : pool.taints,
      ...(pool.openstack && { openstack: withZones(pool.openstack) }),
      ...(hosted && { hosted: resolveHosted(file) }),
      ...(hosts && { hosts: hosts.flatMap((entry) => resolveHosts(entry, ssh)) }),
    };
  });
}

/** A flag that a pool leaves empty is taken away. */
function mergeKubelets(shared: PoolEntry["kubelet"], own: PoolEntry["kubelet"]): Kubelet {
  const flags = Object.entries({ ...shared.extraArgs, ...own.extraArgs });
  return {
    extraArgs: Object.fromEntries(flags.flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]))),
    configuration: stacked(shared.configuration, own.configuration),
  };
}

/** A Node has one taint of each key and effect. */
export const taintId = ({ key, effect }: Taint): string => `${key}:${effect}`;

const isControlPlaneTaint = (taint: Taint): boolean => taintId(taint) === taintId(controlPlaneTaint);

/** The pool as one of its hosts has it. */
export function poolFor(pool: Pool, { labels, taints = [] }: OwnLabelsAndTaints): Pool {
  if (!labels && taints.length === 0) return pool;
  const replaced = new Set(taints.map(taintId));
  const kept = pool.taints.filter((taint) => !replaced.has(taintId(taint)));
  return { ...pool, labels: { ...pool.labels, ...labels }, taints: [...kept, ...taints] };
}

export function resolveHosts(entry: HostEntry, inherited: SshSettings): ListedHost[] {
  const { address: range, ssh: own, hostKey, ...rest }: Extract<HostEntry, { name?: unknown }> = entry;
  const { address: _first, count: _count, ...login } = range;
  const ssh = { ...inherited, ...own, ...login, ...(hostKey && { hostKey }) };
  return addressesIn(range).map((address) => ({ ...rest, address, ssh }));
}
