import type { Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { describeDifference, differences, isFixedAtCreation } from "../../kubeadm/differences.ts";
import { safeguardsIn, verifiesKubelets } from "../../kubeadm/safeguards.ts";
import { findKeyHolder, hasJoined, runningConfigurations, type ClusterState } from "../../state/cluster-state.ts";
import type { ClusterRecord } from "../../state/inventory.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import { isControlPlane, isListed } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { enforcesPolicies, observePolicies, policyChangeIn } from "../network/enforcement.ts";
import { configureCluster } from "./configure-cluster.ts";
import { rbacDigest } from "./rbac.ts";

/** Whether the cluster as a whole is still on record with another version than the file's. */
export function isUpgrading({ api, configuration }: ClusterState): boolean {
  return api?.record !== undefined && versionOf(api.record.configuration) !== versionOf(configuration);
}

export function clusterRecordOf({ cluster, configuration, uid = "" }: ClusterState): ClusterRecord {
  return {
    uid,
    name: cluster.name,
    cni: cluster.network.cni.name,
    kubeProxyMode: cluster.kubernetes.kubeProxy.mode,
    kubeProxyConfiguration: cluster.kubeadm.kubeProxyConfiguration,
    configuration,
    rbac: rbacDigest,
    enforcesPolicies: enforcesPolicies(cluster),
  };
}

/** As kubeadm on a control plane would make it. */
export function configurationOf(state: ClusterState): Change[] {
  const { api, configuration, cluster } = state;
  const { kubeProxy } = cluster.kubernetes;
  const previous = api?.record?.configuration ?? api?.uploaded;
  const changes = differences(previous ?? configuration, configuration);
  const forProxy =
    api?.record && kubeProxy.enabled
      ? differences(api.record.kubeProxyConfiguration ?? {}, cluster.kubeadm.kubeProxyConfiguration)
      : [];
  const [isOutdated, policies] = [
    changes.length + forProxy.length > 0,
    isNew(state) ? undefined : policyChangeIn(state),
  ];
  if (api?.record?.rbac === rbacDigest && !isOutdated && !policies) return [];

  const holder = findKeyHolder(state);
  // A file that sets the API server's flag by itself also sees to the kubelets.
  const [verifiedBefore, verifies] = [
    previous !== undefined && verifiesKubelets(previous),
    state.safeguards.verifyKubelets,
  ];
  const input = {
    via: holder?.name ?? "",
    // The host's copy is as old as its last change, and kube-proxy's part of it may have changed since.
    kubeadm:
      holder && isListed(holder) && (!previous || forProxy.length > 0) ? kubeadmSettingsOf(state, holder) : undefined,
    isNew: !previous,
    // Each founder uploaded the configuration that it started with, and the file may have changed since.
    uploads: previous
      ? changes.length > 0
      : state.controlPlanes.some(({ record }) => differences(record?.controlPlane ?? {}, configuration).length > 0),
    upgrades: previous !== undefined && versionOf(previous) !== versionOf(configuration),
    updatesKubeProxy: forProxy.length > 0,
    serverTlsBootstrap:
      verifiedBefore === verifies || verifies !== verifiesKubelets(configuration) ? undefined : verifies,
    record: clusterRecordOf(state),
  };
  const first = cluster.adopted ? "it has no record of keeladm yet" : "it has no add-ons yet";
  const restarts = [
    ...(input.upgrades || input.updatesKubeProxy ? ["kube-proxy"] : []),
    ...(input.upgrades ? ["CoreDNS"] : []),
  ];
  const later = isOutdated
    ? "kubeadm's record of the configuration is out of date"
    : "keeladm's own settings in it are out of date";
  const reason = [api?.record ? later : first, policies?.reason ?? []].flat().join("; ");
  const values = [...changes, ...forProxy];
  return [configureCluster(undefined, input, { reason, values, restarts, removes: policies?.removes })];
}

const isNew = ({ api, cluster }: ClusterState): boolean => !api?.record && !cluster.adopted;

/** What kubeadm keeps in the cluster follows the control planes, so that a node which joins gets what they run. */
export const clusterSettings: Resource = {
  name: "control-plane",
  observe: (state, context) => (isNew(state) ? Promise.resolve({}) : observePolicies(state, context)),
  diff: (state) => ({ changes: isNew(state) || state.hosting ? [] : configurationOf(state) }),
};

/** A worker needs none of a new cluster's add-ons to join, so these can go beside the joins. */
export const firstClusterSettings: Resource = {
  name: "control-plane",
  diff: (state) => ({ changes: isNew(state) && !state.hosting ? configurationOf(state) : [] }),
};

export function fixedSettingProblems({ api, cluster, configuration, nodes, hosting }: ClusterState): Problem[] {
  const running =
    hosting?.store?.record.configuration ??
    api?.record?.configuration ??
    nodes.find((node) => isControlPlane(node) && hasJoined(node))?.record?.controlPlane;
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

/** Settings of the user's own keep a safeguard out of a new cluster. In a running one, they must not end it unasked. */
export function endedSafeguardProblems(state: ClusterState): Problem[] {
  const [{ safeguards, configuration }, { kubernetes }] = [state, state.cluster];
  const running = runningConfigurations(state).map(safeguardsIn);
  const causes = {
    audit: "the file's own audit-policy-file",
    verifyKubelets: verifiesKubelets(configuration) ? undefined : "a kubelet's own certificate or CA",
  };
  return (["audit", "verifyKubelets"] as const)
    .filter(
      (key) => causes[key] && kubernetes[key] === undefined && !safeguards[key] && running.some((each) => each[key]),
    )
    .map((key) => ({
      message: `${causes[key]} would end ${key} for the whole cluster`,
      hint: `If you mean that, set kubernetes.${key}: false.`,
      unsafe: true,
    }));
}
