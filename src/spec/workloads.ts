import * as z from "zod";
import { chartOverrides } from "./addons.ts";
import { BadValue } from "./addresses.ts";
import { familyOf } from "./cidr.ts";
import { quoted, type Finding } from "./file-error.ts";
import { parseHostPath } from "./pool-files.ts";
import { boolean, mapping, scalar } from "./schema-parts.ts";
import { intersect, parseServiceAddresses, rangeFinder, spanOf } from "./workloads/service-addresses.ts";
import type { ServiceSettings, Workloads } from "./workloads/settings.ts";

export type { ServiceSettings, Workloads };

/** What a reset deletes, and what a host empties as it starts. */
const impermanent =
  /^\/(etc\/kubernetes|var\/lib\/(etcd|kubelet|containerd|keeladm)|opt\/keeladm|(var\/)?run|tmp|proc|sys|dev)(\/|$)/;

function parseVolumesPath(text: string): string {
  const path = parseHostPath(text).replace(/\/$/, "");
  if (path === "") throw new BadValue("the root folder cannot hold volumes; name a folder such as /var/lib/volumes");
  if (impermanent.test(path))
    throw new BadValue(`volumes in ${quoted(path)} would not last; name a folder such as /var/lib/volumes`);
  return path;
}

const metrics = mapping({ enabled: boolean.prefault(true), ...chartOverrides });

const localStorage = mapping({
  path: scalar(parseVolumesPath).prefault("/var/lib/volumes").describe("The folder on each node that holds them"),
  ...chartOverrides,
});

const loadBalancer = mapping({
  addresses: z
    .array(scalar(parseServiceAddresses))
    .min(1)
    .max(256)
    .describe("Free addresses on the nodes' segment: ADDRESS, FIRST-LAST or a CIDR"),
  ...chartOverrides,
});

/** Under `spec`. */
export const workloadKeys = {
  metrics: z
    .union([boolean.transform((enabled) => metrics.parse({ enabled })), metrics])
    .optional()
    .describe("metrics-server, for kubectl top and autoscalers"),
  storage: mapping({
    local: z
      .union([boolean.transform((enabled) => (enabled ? localStorage.parse({}) : undefined)), localStorage])
      .optional()
      .describe("Volumes on the nodes' own disks, as the default StorageClass"),
  }).optional(),
};

/** Under `spec.network`. */
export const serviceKeys = {
  loadBalancer: loadBalancer.optional().describe("MetalLB in layer 2 mode, for Services of the type LoadBalancer"),
};

/** The names of the add-ons that these keys stand for. */
export const workloadNames = {
  metrics: "metrics-server",
  storage: "local-path-provisioner",
  loadBalancer: "metallb",
  addresses: "metallb-addresses",
} as const;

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

/** What `checkWorkloads` compares its own keys with. */
export interface WorkloadContext extends Workloads, WithKubelet {
  readonly kubernetes: { readonly verifyKubelets?: boolean | undefined };
  readonly pools: readonly WithKubelet[];
  readonly network: ServiceSettings & {
    readonly podCIDRs: readonly string[];
    readonly serviceCIDRs: readonly string[];
  };
  readonly addons: readonly { readonly name: string }[];
  /** The hosts' own, and the virtual IPs. */
  readonly takenAddresses: readonly string[];
}

export function checkWorkloads(spec: WorkloadContext): Finding[] {
  return [...checkNames(spec), ...checkMetrics(spec), ...checkServiceAddresses(spec)];
}

function* checkNames({ addons, network, storage, ...spec }: WorkloadContext): Generator<Finding> {
  const keys = new Map<string, string | false | undefined>([
    [workloadNames.metrics, spec.metrics?.enabled && "metrics"],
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

function* checkMetrics(spec: WorkloadContext): Generator<Finding> {
  if (spec.metrics?.enabled && spec.kubernetes.verifyKubelets === false && !bootstrapsServingCertificates(spec))
    yield {
      path: ["spec", "metrics"],
      atKey: true,
      message: "metrics checks the kubelets' certificates, so it needs kubernetes.verifyKubelets: true",
    };
}

function* checkServiceAddresses({ network, takenAddresses }: WorkloadContext): Generator<Finding> {
  const ranges = network.loadBalancer?.addresses ?? [];
  const own = [...network.podCIDRs, ...network.serviceCIDRs];
  const before = own.map((cidr) => ({ span: spanOf(cidr), name: `the cluster's own range ${cidr}` }));
  const rangeOf = rangeFinder(ranges);
  const takenIn = new Map(takenAddresses.toReversed().map((address) => [rangeOf(address), address]));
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
