import type { Finding } from "./file-error.ts";

/** Under `spec`. */
export const workloadKeys = {};

/** Under `spec.network`. */
export const serviceKeys = {};

export interface Workloads {}
export interface ServiceSettings {}

/** What `checkWorkloads` compares its own keys with. */
export interface WorkloadContext extends Workloads {
  readonly network: ServiceSettings & {
    readonly podCIDRs: readonly string[];
    readonly serviceCIDRs: readonly string[];
  };
  readonly addons: readonly { readonly name: string }[];
  /** The hosts' own, and the virtual IPs. */
  readonly takenAddresses: readonly string[];
}

export function checkWorkloads(_spec: WorkloadContext): Finding[] {
  return [];
}
