import type { ChartOverrides } from "../workloads/settings.ts";

export interface OwnNetwork {
  readonly cidr: string;
  readonly externalNetwork?: string | undefined;
  readonly dnsServers: readonly string[];
}

export interface OpenStackSettings {
  /** Set if keeladm makes the pools' network. */
  readonly network?: OwnNetwork | undefined;
  readonly cloudController?: ChartOverrides | undefined;
  readonly cinder?: ChartOverrides | undefined;
  /** By section. */
  readonly cloudConfig: Readonly<Record<string, Readonly<Record<string, string>>>>;
}

export interface Octavia {
  readonly floatingIPNetwork?: string | undefined;
  readonly provider?: string | undefined;
}

/** The names of the add-ons that these keys stand for. */
export const cloudAddonNames = {
  cloudController: "openstack-cloud-controller-manager",
  cinder: "openstack-cinder-csi",
} as const;

/** In kube-system. Both read it. */
export const cloudConfigSecret = "keeladm-cloud-config";
