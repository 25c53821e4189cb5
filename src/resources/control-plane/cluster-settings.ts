import type { Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { describeDifference, differences, isFixedAtCreation } from "../../kubeadm/differences.ts";
import { findKeyHolder, hasJoined, type ClusterState } from "../../state/cluster-state.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import { isControlPlane, isListed } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { configureCluster } from "./configure-cluster.ts";

/** Whether the cluster as a whole is still on record with another version than the file's. */
export function isUpgrading({ api, configuration }: ClusterState): boolean {
  return api?.record !== undefined && versionOf(api.record.configuration) !== versionOf(configuration);
}

function configurationOf(state: ClusterState): Change[] {
  const { api, configuration, cluster, uid = "" } = state;
  const { kubeProxy } = cluster.kubernetes;
  const previous = api?.record?.configuration ?? api?.uploaded;
  const changes = differences(previous ?? configuration, configuration);
  const forProxy =
    api?.record && kubeProxy.enabled
      ? differences(api.record.kubeProxyConfiguration ?? {}, cluster.kubeadm.kubeProxyConfiguration)
      : [];
  if (api?.record && changes.length + forProxy.length === 0) return [];

  const holder = findKeyHolder(state);
  const input = {
    via: holder?.name ?? "",
    // The host's copy is as old as its last change, and kube-proxy's part of it may have changed since.
    kubeadm:
      holder && isListed(holder) && (!previous || forProxy.length > 0) ? kubeadmSettingsOf(state, holder) : undefined,
    isNew: !previous,
    uploads: changes.length > 0,
    upgrades: previous !== undefined && versionOf(previous) !== versionOf(configuration),
    updatesKubeProxy: forProxy.length > 0,
    record: {
      uid,
      name: cluster.name,
      cni: cluster.network.cni.name,
      kubeProxyMode: kubeProxy.mode,
      kubeProxyConfiguration: cluster.kubeadm.kubeProxyConfiguration,
      configuration,
    },
  };
  const first = cluster.adopted ? "it has no record of keeladm yet" : "it has no add-ons yet";
  const restarts = [
    ...(input.upgrades || input.updatesKubeProxy ? ["kube-proxy"] : []),
    ...(input.upgrades ? ["CoreDNS"] : []),
  ];
  const reason = api?.record ? "kubeadm's record of the configuration is out of date" : first;
  return [configureCluster(undefined, input, { reason, values: [...changes, ...forProxy], restarts })];
}

const isNew = ({ api, cluster }: ClusterState): boolean => !api?.record && !cluster.adopted;

/** What kubeadm keeps in the cluster follows the control planes, so that a node which joins gets what they run. */
export const clusterSettings: Resource = {
  name: "control-plane",
  diff: (state) => ({ changes: isNew(state) ? [] : configurationOf(state) }),
};

/** A worker needs none of a new cluster's add-ons to join, so these can go beside the joins. */
export const firstClusterSettings: Resource = {
  name: "control-plane",
  diff: (state) => ({ changes: isNew(state) ? configurationOf(state) : [] }),
};

export function fixedSettingProblems({ api, cluster, configuration, nodes }: ClusterState): Problem[] {
  const running =
    api?.record?.configuration ?? nodes.find((node) => isControlPlane(node) && hasJoined(node))?.record?.controlPlane;
  const changes = [
    ...differences(running ?? configuration, configuration).filter(isFixedAtCreation),
    ...(api?.record
      ? differences(
          { cni: api.record.cni, kubeProxy: { mode: api.record.kubeProxyMode } },
          { cni: cluster.network.cni.name, kubeProxy: { mode: cluster.kubernetes.kubeProxy.mode } },
        )
      : []),
  ];
  return changes.map((change) => ({
    message: `this cannot be changed in a running cluster: ${describeDifference(change)}`,
    hint: "Put the old value back.",
    unsafe: true,
  }));
}
