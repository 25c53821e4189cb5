import { familyOf } from "../cidr.ts";
import type { Finding } from "../file-error.ts";
import { resolveHosts, resolveNetwork } from "../resolve.ts";
import type { ClusterFile } from "../schema.ts";
import { intersect, rangeFinder, spanOf } from "./service-addresses.ts";
import { workloadNames } from "./settings.ts";

type Spec = ClusterFile["spec"];

interface WithKubelet {
  readonly kubelet?:
    | {
        readonly extraArgs: Readonly<Record<string, unknown>>;
        readonly configuration: Readonly<Record<string, unknown>>;
      }
    | undefined;
}

/** Whether the file itself has every kubelet ask the cluster's CA for its serving certificate. */
export function bootstrapsServingCertificates(spec: WithKubelet & { readonly pools: readonly WithKubelet[] }): boolean {
  const choiceIn = ({ kubelet }: WithKubelet): unknown =>
    kubelet?.extraArgs["rotate-server-certificates"] ?? kubelet?.configuration.serverTLSBootstrap;
  return spec.pools.every((pool) => [true, "true"].some((on) => on === (choiceIn(pool) ?? choiceIn(spec))));
}

export function checkWorkloads(spec: Spec): Finding[] {
  return [...checkNames(spec), ...checkMetrics(spec), ...checkServiceAddresses(spec)];
}

function* checkNames({ addons, network, storage, metrics }: Spec): Generator<Finding> {
  const keys = new Map<string, string | false | undefined>([
    [workloadNames.metrics, metrics?.enabled && "metrics"],
    [workloadNames.storage, storage?.local && "storage.local"],
    [workloadNames.loadBalancer, network.loadBalancer && "network.loadBalancer"],
    [workloadNames.addresses, network.loadBalancer && "network.loadBalancer"],
  ]);
  for (const [index, { name }] of addons.entries()) {
    const key = keys.get(name);
    if (key)
      yield { path: ["spec", "addons", index, "name"], message: `${key} installs ${name} too; keep one of them` };
  }
}

function* checkMetrics(spec: Spec): Generator<Finding> {
  if (spec.metrics?.enabled && spec.kubernetes.verifyKubelets === false && !bootstrapsServingCertificates(spec))
    yield {
      path: ["spec", "metrics"],
      atKey: true,
      message: "metrics checks the kubelets' certificates, so it needs kubernetes.verifyKubelets: true",
    };
}

/** The hosts' own, and the virtual IPs. */
const takenAddresses = ({ pools, api }: Spec): string[] => [
  ...pools
    .flatMap(({ hosts = [] }) => hosts.flatMap((entry) => resolveHosts(entry, {})))
    .flatMap(({ address, privateAddress }) => [address, privateAddress ?? address]),
  ...(api.loadBalancer?.keepalived?.addresses ?? []),
];

function* checkServiceAddresses(spec: Spec): Generator<Finding> {
  const network = resolveNetwork(spec);
  const ranges = network.loadBalancer?.addresses ?? [];
  const own = [...network.podCIDRs, ...network.serviceCIDRs];
  const before = own.map((cidr) => ({ span: spanOf(cidr), name: `the cluster's own range ${cidr}` }));
  const rangeOf = rangeFinder(ranges);
  const takenIn = new Map(
    takenAddresses(spec)
      .toReversed()
      .map((address) => [rangeOf(address), address]),
  );
  for (const [index, range] of ranges.entries()) {
    const [path, span] = [["spec", "network", "loadBalancer", "addresses", index], spanOf(range)];
    const [other, taken] = [before.find((each) => intersect(each.span, span)), takenIn.get(range)];
    if (!network.serviceCIDRs.some((cidr) => familyOf(cidr) === span.family))
      yield { path, message: `${range} is IPv${span.family}, but serviceCIDRs has no range of that family` };
    else if (other) yield { path, message: `${range} overlaps ${other.name}` };
    else if (taken) yield { path, message: `${range} holds ${taken}, which is a host's address or a virtual IP` };
    before.push({ span, name: `${range}, which is listed before it` });
  }
}
