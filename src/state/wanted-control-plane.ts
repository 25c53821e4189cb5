import { clusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import { harden, type HardenedConfiguration, type IncludedFiles } from "../kubeadm/hardening.ts";
import type { PackagedImages } from "../kubeadm/images.ts";
import { safeguardsOf, type Safeguards } from "../kubeadm/safeguards.ts";
import type { Cluster } from "../spec/cluster.ts";
import type { Problem } from "./problem.ts";

export interface WantedControlPlane extends HardenedConfiguration {
  readonly safeguards: Safeguards;
}

/** What the file asks of the control planes, in a cluster that has `inherited` so far. */
export function wantedControlPlane(
  cluster: Cluster,
  images: PackagedImages | undefined,
  inherited: readonly Safeguards[],
  included: IncludedFiles | Problem = {},
): WantedControlPlane {
  const plain = clusterConfiguration(cluster, images);
  const safeguards = safeguardsOf(cluster, plain, inherited);
  return { safeguards, ...harden(plain, cluster.kubernetes, safeguards, "message" in included ? {} : included) };
}
