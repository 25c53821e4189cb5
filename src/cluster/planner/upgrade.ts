import { etcdMinorOf, versionOf } from "../../kubeadm/cluster-configuration.ts";
import { kubeletSkew, minorOf, upgradeObstacle } from "../../kubeadm/versions.ts";
import { droppedKubeletFlags } from "../../resources/software/obstacles.ts";
import { hasJoined, type KnownNode, type ListedNode, type Situation } from "../../state/cluster-state.ts";
import { isControlPlane, memberOf } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { action, type Stage } from "../action.ts";

export const upgradeSnapshotKind = "before-upgrade";
/** An older snapshot is from an attempt that was given up. */
const snapshotFreshMs = 15 * 60_000;

const controlPlaneVersion = ({ record }: KnownNode): string | undefined =>
  record?.controlPlane && versionOf(record.controlPlane);

function outdated({ listed, cluster }: Situation): ListedNode[] {
  const { version } = cluster.kubernetes;
  return listed.filter(
    (node) =>
      hasJoined(node) &&
      node.record &&
      (node.record.kubelet.version !== version || (controlPlaneVersion(node) ?? version) !== version),
  );
}

/** `leaving` are the nodes that will have been removed before the upgrade starts. */
export function upgradeProblems(situation: Situation, leaving: readonly KnownNode[]): Problem[] {
  const { version } = situation.cluster.kubernetes;
  const running = new Set(situation.controlPlanes.filter(hasJoined).flatMap((node) => controlPlaneVersion(node) ?? []));
  // An upgrade is not over until the add-ons and the cluster's record have followed the control planes.
  if (situation.api?.record) running.add(versionOf(situation.api.record.configuration));
  const obstacles = [...running].flatMap((from) => upgradeObstacle(from, version) ?? []);
  if (obstacles.length === 0) obstacles.push(...etcdObstacles(situation));
  if (obstacles.length > 0) return obstacles.map((message) => ({ message, unsafe: true }));

  return [...running].every((from) => from === version) ? [] : leftBehindProblems(situation, leaving);
}

/** An image tag that was pinned, or stops being, can take etcd further than Kubernetes goes. */
function etcdObstacles({ controlPlanes, configuration }: Situation): string[] {
  const to = etcdMinorOf(configuration);
  const running = controlPlanes.filter(hasJoined).flatMap(({ record }) => record?.controlPlane ?? []);
  return [...new Set(running.map(etcdMinorOf))]
    .filter((from) => to < from || to > from + 1)
    .map((from) => `etcd cannot go from 3.${from} to 3.${to}: it goes up one minor version at a time, and never down`);
}

function leftBehindProblems(situation: Situation, leaving: readonly KnownNode[]): Problem[] {
  const { version } = situation.cluster.kubernetes;
  const kubeNodes = situation.api?.nodes ?? [];
  const handled = new Set([...situation.controlPlanes, ...leaving].map(({ name }) => name));
  const controlPlanes = [
    ...kubeNodes.filter((node) => node.controlPlane),
    ...situation.departed.filter(isControlPlane),
  ];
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

/** Nothing restarts until every host has what it needs and there is a way back. */
export function prepareUpgrade(situation: Situation): Stage[] {
  const { version } = situation.cluster.kubernetes;
  const staging = outdated(situation).filter(({ facts }) => !facts?.stagedVersions.includes(version));
  const members = situation.controlPlanes.filter(hasJoined);
  const untouched = members.every((node) => controlPlaneVersion(node) !== version && !node.facts?.interrupted);
  const saved = members.some(({ facts }) =>
    facts?.snapshots.some(
      ({ name, time }) => name.startsWith(upgradeSnapshotKind) && facts.time - time < snapshotFreshMs,
    ),
  );
  const keeper =
    members.find(({ name }) => name === situation.api?.via) ??
    members.find((node) => memberOf(node, situation.etcd)?.healthy);
  const reasonFor = ({ facts }: ListedNode): string =>
    [
      `it needs the programs and images of ${version}`,
      ...(facts ? droppedKubeletFlags(facts, version) : []).map(
        (flag) => `its kubelet will lose --${flag}, which ${version} does not have`,
      ),
    ].join("; ");
  return [
    staging.map((node) => action("stage-artifacts", node, reasonFor(node))),
    keeper && untouched && !saved ? [action("take-snapshot", keeper, "an upgrade follows")] : [],
  ];
}
