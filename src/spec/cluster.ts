import type { Endpoint } from "./addresses.ts";
import type { FileProblem } from "./file-error.ts";
import type { Hardening } from "./hardening.ts";
import type { Hosted } from "./hosted.ts";
import type { Octavia, OpenStackSettings } from "./openstack/settings.ts";
import type { MaxUnavailable, Taint } from "./values.ts";
import type { ChartOverrides, ServiceSettings, Workloads } from "./workloads/settings.ts";

export type { Endpoint, FileProblem, Hosted, MaxUnavailable, Taint };

/** A cluster file that has been checked, with its defaults filled in. */
export interface Cluster extends Workloads {
  readonly name: string;
  /** The folder that relative paths start from. */
  readonly directory: string;
  readonly kubernetes: Kubernetes;
  readonly ssh: SshSettings;
  readonly pools: readonly Pool[];
  readonly network: Network;
  readonly api: Api;
  readonly openstack: OpenStackSettings;
  readonly os: { readonly selinux?: "permissive" | undefined; readonly firewall: "manage" | "leave" };
  /** In seconds. */
  readonly timeouts: { readonly component: number; readonly drain: number };
  readonly artifacts: Artifacts;
  readonly kubeadm: Readonly<
    Record<"clusterConfiguration" | "kubeProxyConfiguration", Readonly<Record<string, unknown>>>
  >;
  readonly addons: readonly Addon[];
  readonly backups: Backups;
  readonly fakeTime: { readonly enabled: boolean };
  /** Set for a cluster that plain kubeadm made. It lets keeladm take over the hosts that trust this CA. */
  readonly adopted?: { readonly caCertHash: string } | undefined;
  readonly warnings: readonly FileProblem[];
}

/** A list is a flag that is given once for each value. */
export type Flags = Readonly<Record<string, string | readonly string[]>>;

export interface Component {
  readonly extraArgs: Flags;
  readonly extraVolumes: readonly Volume[];
}

export interface Volume {
  readonly name: string;
  readonly hostPath: string;
  readonly mountPath: string;
  readonly readOnly?: boolean | undefined;
  readonly pathType?: string | undefined;
}

export interface Kubernetes extends Hardening {
  /** Three numbers, with no `v`. */
  readonly version: string;
  readonly apiServer: Component;
  readonly controllerManager: Component;
  readonly scheduler: Component;
  readonly etcd: Pick<Component, "extraArgs">;
  readonly kubeProxy: { readonly enabled: boolean; readonly mode: "nftables" | "iptables" };
  readonly cloudProvider?: "external" | undefined;
}

export interface Network extends ServiceSettings {
  readonly cni: Cni;
  readonly enforcePolicies: boolean;
  readonly blockMetadata: boolean;
  /** One range, or one of each family. The first is of the family at which nodes reach each other. */
  readonly podCIDRs: readonly string[];
  readonly serviceCIDRs: readonly string[];
}

export interface Cni extends ChartOverrides {
  readonly name: "bridge" | "flannel" | "calico" | "cilium" | "none";
  readonly mtu?: number | undefined;
}

export type Addon = { readonly name: string } & ({ readonly helm: HelmChart } | { readonly manifests: string });

export interface HelmChart {
  readonly chart: string;
  readonly repo?: string | undefined;
  readonly version?: string | undefined;
  readonly namespace: string;
  readonly values: Readonly<Record<string, unknown>>;
  /** Merged in their order, and `values` over them. */
  readonly valuesFiles?: readonly string[] | undefined;
  readonly wait: boolean;
}

export interface Api {
  readonly endpoint?: Endpoint | undefined;
  readonly extraSANs: readonly string[];
  readonly loadBalancer?:
    { readonly keepalived?: Keepalived | undefined; readonly octavia?: Octavia | undefined } | undefined;
  readonly expose?: OwnExposure | undefined;
}

/** Where the objects that lead to this cluster lie, in the edge cluster. */
export interface EdgePlace {
  readonly kubeconfig: string;
  readonly context?: string | undefined;
  readonly namespace: string;
  readonly service: string;
}

export interface OwnExposure extends EdgePlace {
  readonly via: "gateway-api" | "istio";
  readonly hosts: readonly string[];
  /** The first of `hosts` that has no wildcard. */
  readonly serverName: string;
  readonly gateway?: string | undefined;
  readonly gatewayNamespace?: string | undefined;
  readonly gatewayLabels: Readonly<Record<string, string>>;
}

export interface Keepalived {
  readonly addresses: readonly string[];
  readonly routerId?: number | undefined;
}

/** Where programs and images come from. */
export interface Artifacts {
  readonly from: "upstream" | "packages";
  readonly delivery: "auto" | "ssh";
  readonly bundles: readonly string[];
  readonly mirror?: string | undefined;
  readonly imageRepository?: string | undefined;
  readonly registries: readonly Registry[];
  readonly proxy?: { readonly url: string | Secret; readonly noProxy: readonly string[] } | undefined;
}

export interface Registry {
  /** As image names have it. */
  readonly host: string;
  readonly url?: string | undefined;
  readonly username?: string | undefined;
  readonly password?: Secret | undefined;
  readonly caFile?: string | undefined;
}

export interface Backups {
  /** In seconds. */
  readonly every: number;
  readonly keep: number;
  readonly recipients?: readonly string[] | undefined;
  readonly s3?: BackupStore | undefined;
}

export interface BackupStore {
  readonly endpoint: string;
  readonly bucket: string;
  /** Empty, or with a slash at its end. */
  readonly prefix: string;
  readonly region: string;
  readonly accessKey: Secret;
  readonly secretKey: Secret;
  readonly caFile?: string | undefined;
}

export type Role = "control-plane" | "worker";

export interface Pool {
  readonly name: string;
  readonly role: Role;
  readonly labels: Readonly<Record<string, string>>;
  /** Includes the control-plane taint, unless the pool is schedulable. */
  readonly taints: readonly Taint[];
  readonly nodeInterface?: string | undefined;
  readonly maxUnavailable?: MaxUnavailable | undefined;
  /** The file's, with the pool's own merged over it. */
  readonly kubelet: Kubelet;
  /** The file's, with the pool's own merged over it. */
  readonly runtime: {
    readonly version?: string | undefined;
    readonly configuration: Readonly<Record<string, unknown>>;
  };
  readonly files: readonly PoolFile[];
  readonly hooks: { readonly beforeJoin: readonly string[] };
  readonly ssh: SshSettings;
  readonly hosts?: readonly ListedHost[] | undefined;
  readonly local?: { readonly count: number; readonly routeOut: boolean; readonly vm: boolean } | undefined;
  readonly openstack?: OpenStackPool | undefined;
  readonly provider?:
    { readonly name: string; readonly count: number; readonly settings: Readonly<Record<string, unknown>> } | undefined;
  readonly selfJoin?: object | undefined;
  readonly hosted?: Hosted | undefined;
}

export interface OpenStackPool {
  readonly cloud?: string | undefined;
  readonly region?: string | undefined;
  readonly count: number;
  readonly flavor: string;
  readonly image: string;
  readonly bootVolume?: { readonly sizeGiB: number; readonly type?: string | undefined } | undefined;
  /** Unset if keeladm makes it. */
  readonly network?: string | undefined;
  readonly floatingIPNetwork?: string | undefined;
  readonly availabilityZones?: readonly string[] | undefined;
  readonly securityGroups: readonly string[];
  readonly allowFrom: readonly string[];
}

/** It has exactly one of `source` and `content`. */
export interface PoolFile {
  readonly path: string;
  readonly source?: string | undefined;
  readonly content?: string | Secret | undefined;
  readonly mode?: number | undefined;
  /** The units that restart when it changes. */
  readonly restart: readonly string[];
}

export interface Kubelet {
  readonly extraArgs: Flags;
  readonly configuration: Readonly<Record<string, unknown>>;
}

/** What one host has beyond its pool's. */
export interface OwnLabelsAndTaints {
  readonly labels?: Pool["labels"] | undefined;
  readonly taints?: Pool["taints"] | undefined;
}

export interface ListedHost extends OwnLabelsAndTaints {
  /** A host name, an IP address with no brackets, or an ssh_config alias. */
  readonly address: string;
  readonly name?: string | undefined;
  readonly privateAddress?: string | undefined;
  /** The file's, the pool's and the host's own settings, merged in that order. */
  readonly ssh: SshSettings;
}

/** What is left out comes from the user's ssh_config. Paths are as the user wrote them. */
export interface SshSettings {
  readonly user?: string | undefined;
  readonly port?: number | undefined;
  readonly identityFile?: string | undefined;
  readonly password?: Secret | undefined;
  readonly sudoPassword?: Secret | undefined;
  readonly jumpHost?: JumpHost | undefined;
  readonly knownHostsFile?: string | undefined;
  readonly configFile?: string | undefined;
  readonly hostKeys?: "accept-new" | "strict" | undefined;
  /** The one key that a host may show, as its type and its base64. */
  readonly hostKey?: string | undefined;
}

export interface JumpHost {
  readonly address: string;
  readonly user?: string | undefined;
  readonly port?: number | undefined;
  readonly identityFile?: string | undefined;
  /** Set where a provider knows it. */
  readonly hostKey?: string | undefined;
}

export type Secret = { readonly fromEnv: string } | { readonly fromFile: string };
