import { unsupportedIn } from "../../kubeadm/unsupported.ts";
import { containerdFit } from "../../kubeadm/versions.ts";
import type { Facts } from "../../node/facts.ts";
import { containerdChanges } from "../runtime/containerd-changes.ts";
import { desiredContainerdOf, isPoolsContainerd } from "./needs.ts";
import { runtimeObstacles } from "./obstacles.ts";
import { comingContainerdOf, containerdObstacles } from "./runtime-parts/wanted.ts";
import { settingObstacles } from "./runtime-settings.ts";
import { hasJoined, reachedNodes, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { whereIs } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { desiredSoftwareOf } from "./supply.ts";

/** containerd is upgraded before Kubernetes is, so it is the new one that must suit. */
function withComingContainerd(node: ReachedNode, state: ClusterState): Facts {
  const coming = comingContainerdOf(node, state);
  return coming ? { ...node.facts, containerdVersion: coming, oldContainerdVersion: undefined } : node.facts;
}

/** Why the file's version of Kubernetes would not run: for its settings, or for a host's cgroups, containerd or kubelet. */
export function runtimeProblems(state: ClusterState): Problem[] {
  return [
    ...unsupportedIn(state.cluster, state.configuration).map((message) => ({ message })),
    ...reachedNodes(state).flatMap((node) =>
      [
        ...runtimeObstacles(withComingContainerd(node, state), desiredSoftwareOf(node, state), node.record?.kubelet),
        ...settingObstacles(node, state),
        ...containerdObstacles(node, state),
      ].map((obstacle) => ({
        ...whereIs(node),
        ...obstacle,
      })),
    ),
  ];
}

export function runtimeWarnings(state: ClusterState): string[] {
  const { version } = state.cluster.kubernetes;
  const nodes = reachedNodes(state).filter((node) => !comingContainerdOf(node, state));
  const unsupported = nodes.filter(({ facts }) => containerdFit(version, facts.containerdVersion).unsupported);
  const misconfigured = nodes.flatMap((node) => {
    const { facts } = node;
    const isPlaced = facts.placed.entries.some(({ path }) => facts.containerd?.paths.includes(path));
    if (hasJoined(node) || !facts.containerd || !isPlaced) return [];
    const desired = desiredSoftwareOf(node, state);
    if (!isPoolsContainerd(facts, desired)) return [];
    const changes = containerdChanges(facts.containerd, desiredContainerdOf(facts, desired));
    return changes.length > 0
      ? `the files of pool ${node.pool.name} configure containerd, which needs ${changes.join(", ")}`
      : [];
  });
  return [
    ...(unsupported.length > 0
      ? [
          `containerd 1 is not supported with Kubernetes ${version}, and will not run 1.38; upgrade it on ${unsupported.map(({ name }) => name).join(", ")}`,
        ]
      : []),
    ...new Set(misconfigured),
    ...nodes
      .filter(hasJoined)
      .flatMap(({ name, facts: { containerdVersion: installed, oldContainerdVersion: running = installed } }) => {
        const { oldest } = containerdFit(version, running);
        return [
          ...(running === installed
            ? []
            : [`${name} still runs containerd ${running}, though ${installed} is installed; restart it`]),
          ...(oldest ? [`${name} runs containerd ${running}, and Kubernetes ${version} needs ${oldest} or later`] : []),
        ];
      }),
  ];
}
