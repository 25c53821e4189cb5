import { contains, endsOf, overlaps, prefixLength } from "../cidr.ts";
import type { Finding, Path } from "../file-error.ts";
import { resolveNetwork, resolveOpenStack, sizeOf } from "../resolve.ts";
import type { ClusterFile } from "../schema.ts";
import { cloudAddonNames } from "./settings.ts";

type Spec = ClusterFile["spec"];

const settingsPath = ["spec", "openstack"];
/** The range's two ends, the router, DHCP, a balancer, and a server that replaces another. */
const spareAddresses = 10;

export function* checkOpenStack(spec: Spec): Generator<Finding> {
  yield* checkBalancer(spec);
  if (!spec.pools.some(({ openstack }) => openstack)) {
    if (spec.openstack) yield { path: settingsPath, atKey: true, message: "no pool has its machines from openstack" };
    return;
  }
  yield* checkPools(spec);
  yield* checkOwnNetwork(spec);
  yield* checkCharts(spec);
}

function* checkBalancer({ api: { loadBalancer }, pools }: Spec): Generator<Finding> {
  const path = ["spec", "api", "loadBalancer"];
  if (loadBalancer && !loadBalancer.keepalived === !loadBalancer.octavia)
    yield { path, atKey: true, message: "api.loadBalancer needs exactly one of keepalived and octavia" };
  if (!loadBalancer?.octavia) return;
  const controlPlanes = pools.filter(({ role, hosted }) => role === "control-plane" && !hosted);
  const networks = new Set(controlPlanes.map(({ openstack }) => openstack?.network));
  if (networks.size > 1 || controlPlanes.some(({ openstack }) => !openstack))
    yield {
      path: [...path, "octavia"],
      atKey: true,
      message: "octavia needs control planes that are all in openstack pools, on one network",
    };
}

function* checkPools({ pools, openstack: settings }: Spec): Generator<Finding> {
  const first = pools.find(({ openstack }) => openstack)?.openstack;
  for (const [index, { openstack }] of pools.entries()) {
    if (!openstack) continue;
    const path: Path = ["spec", "pools", index, "openstack"];
    if (openstack.cloud !== first?.cloud || openstack.region !== first?.region)
      yield { path, message: "all openstack pools must name the same cloud and region" };
    if (openstack.network !== undefined && settings?.network)
      yield { path: [...path, "network"], message: "spec.openstack.network has keeladm make the network; keep one" };
    else if (!settings?.network && !openstack.network !== !first?.network)
      yield { path, message: "name a network in every openstack pool, or in none to have keeladm make one" };
    if (openstack.availabilityZone !== undefined && openstack.availabilityZones)
      yield { path: [...path, "availabilityZone"], atKey: true, message: "keep availabilityZones alone" };
  }
}

function* checkOwnNetwork(spec: Spec): Generator<Finding> {
  const { cidr } = resolveOpenStack(spec).network ?? {};
  if (cidr === undefined) return;
  const path = [...settingsPath, "network", "cidr"];
  const { podCIDRs, serviceCIDRs } = resolveNetwork(spec);
  const servers = spec.pools.reduce((sum, pool) => sum + (pool.openstack ? sizeOf(pool) : 0), 0);
  const clash = [...podCIDRs, ...serviceCIDRs].find((range) => overlaps(range, cidr));
  if (podCIDRs.some((range) => range.includes(":")))
    yield {
      path: ["spec", "network"],
      atKey: true,
      message: "keeladm makes only IPv4 networks in OpenStack; for IPv6, name your own as each pool's network",
    };
  if (clash) yield { path, message: `openstack.network.cidr ${cidr} overlaps the cluster's own range ${clash}` };
  if (2 ** (32 - prefixLength(cidr)) < servers + spareAddresses)
    yield { path, message: `${cidr} is too small for ${servers} servers and ${spareAddresses} more addresses` };
  for (const [index, address] of (spec.api.loadBalancer?.keepalived?.addresses ?? []).entries()) {
    const reserved = Object.values(endsOf(cidr)).includes(address);
    if (reserved || !contains(cidr, address))
      yield {
        path: ["spec", "api", "loadBalancer", "keepalived", "addresses", index],
        message: `${address} is not a free address of openstack.network.cidr ${cidr}`,
      };
  }
}

function* checkCharts({ openstack: settings, pools, addons }: Spec): Generator<Finding> {
  const stranger = pools.find(({ openstack, selfJoin, hosted }) => !(openstack ?? selfJoin ?? hosted));
  for (const key of ["cloudController", "cinder"] as const) {
    if (!settings?.[key]) continue;
    const [path, twin] = [[...settingsPath, key], addons.findIndex(({ name }) => name === cloudAddonNames[key])];
    if (stranger)
      yield { path, atKey: true, message: `${key} needs every node in the cloud, and pool ${stranger.name} is not` };
    if (twin >= 0)
      yield {
        path: ["spec", "addons", twin, "name"],
        message: `openstack.${key} installs ${cloudAddonNames[key]} too; keep one of them`,
      };
  }
  for (const [section, values] of Object.entries(settings?.cloudConfig ?? {}))
    for (const key of Object.keys(values).filter((name) => /password|secret|^token$|credential/i.test(name)))
      yield {
        path: [...settingsPath, "cloudConfig", section, key],
        atKey: true,
        message: "keeladm gives these add-ons a credential of their own, and the file holds no secret",
      };
}
