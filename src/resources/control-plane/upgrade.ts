import { etcdMinorOf, versionOf } from "../../kubeadm/cluster-configuration.ts";
import { kubeletSkew, minorOf, upgradeObstacle } from "../../kubeadm/versions.ts";
import { runningConfigurations, type ClusterState, type KnownNode } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { editedVersionOf } from "./edits.ts";

/** `leaving` are the nodes that will have been removed before the upgrade starts. */
export function upgradeProblems(state: ClusterState, leaving: readonly KnownNode[]): Problem[] {
  const { version } = state.cluster.kubernetes;
  const running = new Set(runningConfigurations(state).map(versionOf));
  // An upgrade is not over until the add-ons and the cluster's record have followed the control planes.
  if (state.api?.record) running.add(versionOf(state.api.record.configuration));
  const obstacles = [...running].flatMap((from) => upgradeObstacle(from, version) ?? []);
  // An API server that someone has upgraded past keeladm may have stored what an older one cannot read.
  const edited = state.controlPlanes
    .flatMap((node) => editedVersionOf(node, state) ?? [])
    .filter((found) => minorOf(found) > minorOf(version));
  obstacles.push(...edited.flatMap((from) => upgradeObstacle(from, version) ?? []));
  if (obstacles.length === 0) obstacles.push(...etcdObstacles(state));
  if (obstacles.length > 0) return obstacles.map((message) => ({ message, unsafe: true }));

  return [...running].every((from) => from === version) ? [] : leftBehindProblems(state, leaving);
}

/** An image tag that was pinned, or stops being, can take etcd further than Kubernetes goes. */
function etcdObstacles(state: ClusterState): string[] {
  const to = etcdMinorOf(state.configuration);
  return [...new Set(runningConfigurations(state).map(etcdMinorOf))]
    .filter((from) => to < from || to > from + 1)
    .map((from) => `etcd cannot go from 3.${from} to 3.${to}: it goes up one minor version at a time, and never down`);
}

function leftBehindProblems(state: ClusterState, leaving: readonly KnownNode[]): Problem[] {
  const { version } = state.cluster.kubernetes;
  const kubeNodes = state.api?.nodes ?? [];
  const handled = new Set([...state.controlPlanes, ...leaving].map(({ name }) => name));
  const controlPlanes = [...kubeNodes.filter((node) => node.controlPlane), ...state.departed.filter(isControlPlane)];
  const unlisted = new Set(controlPlanes.map(({ name }) => name).filter((name) => !handled.has(name)));
  const tooOld = kubeNodes.filter((node) => minorOf(version) - minorOf(node.version ?? version) > kubeletSkew);
  return [
    ...[...unlisted].map((host) => ({
      host,
      message: "this control plane is not in the file, and would stay on the old version",
      hint: "List it or prune it, and then upgrade.",
      unsafe: true,
    })),
    ...tooOld.map(({ name, version: kubelet }) => ({
      host: name,
      message: `its kubelet ${kubelet} is too old for a control plane of ${version}`,
      unsafe: true,
    })),
  ];
}
