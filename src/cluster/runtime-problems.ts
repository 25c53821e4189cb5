import { unsupportedIn } from "../kubeadm/unsupported.ts";
import { containerdFit } from "../kubeadm/versions.ts";
import { containerdChanges } from "../resources/runtime/containerd-changes.ts";
import { containerdWishOf, isPoolsContainerd } from "../resources/software/needs.ts";
import { runtimeObstacles } from "../resources/software/obstacles.ts";
import { hasJoined, reachedNodes, type Situation } from "../state/cluster-state.ts";
import { whereIs } from "../state/observed.ts";
import type { Problem } from "../state/problem.ts";
import { softwareWish } from "./planner/software.ts";

/** Why the file's version of Kubernetes would not run: for its settings, or for a host's cgroups, containerd or kubelet. */
export function runtimeProblems(situation: Situation): Problem[] {
  return [
    ...unsupportedIn(situation.cluster, situation.configuration).map((message) => ({ message })),
    ...reachedNodes(situation).flatMap((node) =>
      [...runtimeObstacles(node.facts, softwareWish(node, situation), node.record?.kubelet)].map((obstacle) => ({
        ...whereIs(node),
        ...obstacle,
      })),
    ),
  ];
}

export function runtimeWarnings(situation: Situation): string[] {
  const { version } = situation.cluster.kubernetes;
  const nodes = reachedNodes(situation);
  const unsupported = nodes.filter(({ facts }) => containerdFit(version, facts.containerdVersion).unsupported);
  const misconfigured = nodes.flatMap((node) => {
    const [{ facts }, wish] = [node, softwareWish(node, situation)];
    const isPlaced = facts.placed.entries.some(({ path }) => facts.containerd?.paths.includes(path));
    if (hasJoined(node) || !facts.containerd || !isPlaced || !isPoolsContainerd(facts, wish)) return [];
    const changes = containerdChanges(facts.containerd, containerdWishOf(facts, wish));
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
  ];
}
