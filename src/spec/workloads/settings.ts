/** For a chart that keeladm chooses, and whose values it derives. */
export interface ChartOverrides {
  readonly chart?: string | undefined;
  readonly version?: string | undefined;
  readonly valuesFiles?: readonly string[] | undefined;
  readonly values: Readonly<Record<string, unknown>>;
}

export interface Workloads {
  readonly metrics?: (ChartOverrides & { readonly enabled: boolean }) | undefined;
  readonly storage?: { readonly local?: (ChartOverrides & { readonly path: string }) | undefined } | undefined;
}

export interface ServiceSettings {
  /** Each of `addresses` is a CIDR or `FIRST-LAST`. */
  readonly loadBalancer?: (ChartOverrides & { readonly addresses: readonly string[] }) | undefined;
}

/** The names of the add-ons that these keys stand for. */
export const workloadNames = {
  metrics: "metrics-server",
  storage: "local-path-provisioner",
  loadBalancer: "metallb",
  addresses: "metallb-addresses",
} as const;
