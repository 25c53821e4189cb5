import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { describeDifferences, differences, isFixedAtCreation, type Difference } from "../../kubeadm/differences.ts";
import { hasJoined, type Situation } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { action, type Stage } from "../action.ts";

/** Whether the cluster as a whole is still on record with another version than the file's. */
export function isUpgrading({ api, configuration }: Situation): boolean {
  return api?.record !== undefined && versionOf(api.record.configuration) !== versionOf(configuration);
}

export function kubeProxyChanges({ api, cluster }: Situation): Difference[] {
  if (!api?.record || !cluster.kubernetes.kubeProxy.enabled) return [];
  return differences(api.record.kubeProxyConfiguration ?? {}, cluster.kubeadm.kubeProxyConfiguration);
}

/** What kubeadm keeps in the cluster follows the control planes, so that a node which joins gets what they run. */
export function configureCluster(situation: Situation): Stage {
  const { api, configuration, cluster } = situation;
  const because = (reason: string, impact?: "restart"): Stage => [
    action("configure-cluster", undefined, reason, impact),
  ];
  if (!api?.record) return because(cluster.adopted ? "it has no record of keeladm yet" : "it has no add-ons yet");
  if (isUpgrading(situation)) return because("kube-proxy and CoreDNS follow the new version", "restart");
  const forProxy = kubeProxyChanges(situation);
  if (forProxy.length > 0) return because(`${describeDifferences(forProxy)}; restarts kube-proxy`, "restart");
  if (differences(api.record.configuration, configuration).length === 0) return [];
  return because("kubeadm's record of the configuration is out of date");
}

export function fixedSettingProblems({ api, cluster, configuration, nodes }: Situation): Problem[] {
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
    message: `this cannot be changed in a running cluster: ${describeDifferences([change])}`,
    hint: "Put the old value back.",
    unsafe: true,
  }));
}
