// What the file asks of one node, in kubeadm's terms and as its record will say.
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import type { NodeRegistration } from "../kubeadm/node-configuration.ts";
import { safeguardedKubelet } from "../kubeadm/safeguards.ts";
import type { KubeadmSettings } from "../node/kubeadm-files.ts";
import { nodePaths } from "../node/paths.ts";
import type { KubeletSettings, NodeRecord } from "../node/records.ts";
import { poolFor } from "../spec/resolve.ts";
import type { ClusterState, ListedNode } from "./cluster-state.ts";
import { isControlPlane } from "./observed.ts";

export function registrationOf(
  { cluster, safeguards }: ClusterState,
  { name, role, address = "", secondAddress, pool, machine, facts }: ListedNode,
): NodeRegistration {
  return {
    name,
    role,
    address,
    secondAddress,
    taints: poolFor(pool, machine).taints,
    kubelet: safeguardedKubelet(pool.kubelet, safeguards),
    localHost: facts?.localHost ?? false,
    lacksResolved: facts?.runsResolved === false && (facts.localHost || !cluster.adopted),
    patchesFolder: nodePaths.patches,
    timeoutSeconds: cluster.timeouts.component,
  };
}

export function kubeadmSettingsOf(
  state: ClusterState,
  node: ListedNode,
  configuration: ClusterConfiguration = state.configuration,
): KubeadmSettings {
  const { cluster, apiServerFiles } = state;
  return { cluster, configuration, apiServerFiles, registration: registrationOf(state, node) };
}

export function wantedKubelet({ cluster, safeguards }: ClusterState, { pool }: ListedNode): KubeletSettings {
  return { version: cluster.kubernetes.version, ...safeguardedKubelet(pool.kubelet, safeguards) };
}

export function wantedRecord(state: ClusterState, node: ListedNode): NodeRecord {
  return {
    address: node.address ?? "",
    kubelet: wantedKubelet(state, node),
    controlPlane: isControlPlane(node) ? state.configuration : undefined,
    etcdGeneration: state.generation,
  };
}
