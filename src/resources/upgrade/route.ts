// Which versions a cluster goes through to reach its file's.
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { compareVersions, minorOf, patchOnTheWay } from "../../kubeadm/versions.ts";
import type { Cluster } from "../../spec/cluster.ts";
import {
  clusterStateOf,
  hasJoined,
  reachedNodes,
  runningConfigurations,
  type ClusterState,
} from "../../state/cluster-state.ts";
import { isReady, readableBundles } from "../../state/observed.ts";
import { selfJoinedNodes } from "../../state/self-joined.ts";
import { usesPackages } from "../software/supply.ts";
import { kubeletVersionOf } from "../software/versions.ts";

/** Oldest first. An upgrade is not over until kube-proxy, CoreDNS and the cluster's record have followed the control planes. */
export function runningVersions(state: ClusterState): string[] {
  const { api } = state;
  const configurations = [...runningConfigurations(state), ...(api?.record ? [api.record.configuration] : [])];
  return configurations.map(versionOf).sort(compareVersions);
}

const bundledVersions = (state: ClusterState): string[] =>
  readableBundles(state)
    .map(({ kubernetesVersion }) => kubernetesVersion)
    .sort(compareVersions);

/** The control planes have `version`, and a run was cut short before every kubelet that it could reach had followed. */
function isUnfinished(version: string, state: ClusterState): boolean {
  if (state.bundles?.length && !bundledVersions(state).includes(version)) return false;
  const isBehind = (kubelet: string = version): boolean => minorOf(kubelet) < minorOf(version);
  return (
    reachedNodes(state).some(
      (node) => hasJoined(node) && node.facts.stagedVersions.includes(version) && isBehind(kubeletVersionOf(node)),
    ) || selfJoinedNodes(state).some(({ kube }) => isReady(kube) && isBehind(kube.version))
  );
}

/** One for each minor version, of which the last is the file's. A step that has begun keeps the version that it began with. */
export function routeOf(state: ClusterState): [...string[], string] {
  const [{ version }, running] = [state.cluster.kubernetes, runningVersions(state)];
  const [oldest, newest] = [running[0], running.at(-1)];
  if (!oldest || !newest || minorOf(oldest) >= minorOf(version) || minorOf(newest) > minorOf(version)) return [version];
  const first = minorOf(oldest) + (oldest === newest && isUnfinished(oldest, state) ? 0 : 1);
  const between = Array.from({ length: minorOf(version) - first }, (_, index) => {
    const isOfStep = (each: string): boolean => minorOf(each) === first + index;
    return (
      running.findLast(isOfStep) ??
      bundledVersions(state).findLast(isOfStep) ??
      patchOnTheWay(first + index, usesPackages(state))
    );
  });
  return [...between, version];
}

export const clusterAt = (cluster: Cluster, version: string): Cluster => ({
  ...cluster,
  kubernetes: { ...cluster.kubernetes, version },
});

/** As if the file had that version. */
export function stateAt(state: ClusterState, version: string): ClusterState {
  const { cluster, finalVersion = cluster.kubernetes.version } = state;
  return version === cluster.kubernetes.version
    ? state
    : { ...clusterStateOf(clusterAt(cluster, version), state), finalVersion };
}
