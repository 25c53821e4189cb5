// Why a rotation is not begun. Once it has been, it is better finished than stopped.
import { configuredFlags } from "../../kubeadm/control-plane-files.ts";
import {
  hasJoined,
  isMember,
  runningConfigurations,
  silenceAmong,
  type ClusterState,
} from "../../state/cluster-state.ts";
import { isReady } from "../../state/observed.ts";
import { notCreated, type Problem } from "../../state/problem.ts";
import { selfJoinedNodes } from "../../state/self-joined.ts";
import { isSettled } from "../control-plane/edits.ts";
import { needsRepair } from "../control-plane/update.ts";
import { lostFiles } from "../pki/lost-files.ts";
import { taskProblems } from "../self-join/ask-agent.ts";

export function unsettledProblems(state: ClusterState): Problem[] {
  const { controlPlanes, cluster } = state;
  if (state.hosting) return [];
  if (!controlPlanes.some(hasJoined)) return [notCreated(cluster)];
  return controlPlanes
    .filter(({ membership }) => membership !== "unknown")
    .filter((node) => !isMember(node) || !isSettled(node) || needsRepair(node) || lostFiles(node, state).length > 0)
    .map(({ name }) => ({
      host: name,
      message: "it needs a repair, or a change to it is unfinished",
      hint: "Run `keeladm apply` first.",
      unsafe: true,
    }));
}

export const unreadyProblem = (host: string): Problem => ({
  host,
  message: "it is not Ready, and so cannot get the new key",
  hint: "Bring it back, or delete its Node with kubectl.",
  unsafe: true,
});

/** A node that is left out would be locked out. */
export function nodeProblems(state: ClusterState): Problem[] {
  const selfJoined = selfJoinedNodes(state).map(({ kube }) => kube);
  const known = new Set([...state.listed, ...selfJoined].map(({ name }) => name));
  return [
    ...silenceAmong(state.workers),
    ...selfJoined.flatMap((kube) => (isReady(kube) ? taskProblems(kube) : unreadyProblem(kube.name))),
    ...(state.api?.nodes ?? [])
      .filter(({ name, controlPlane }) => !known.has(name) && !controlPlane)
      .map(({ name }) => ({
        host: name,
        message: "this node is in no pool of the file, and so cannot get the new key",
        hint: "List it, prune it, or delete its Node with kubectl.",
        unsafe: true,
      })),
  ];
}

/** With keys of the user's own in the place of kubeadm's, rotating kubeadm's would break the cluster or change nothing. */
export function ownFlagProblems(
  state: ClusterState,
  names: RegExp,
  isHarmless: (name: string, value: string) => boolean,
): Problem[] {
  return runningConfigurations(state)
    .flatMap((configuration) => configuredFlags(configuration))
    .filter(([name, value]) => names.test(name) && !isHarmless(name, value))
    .map(([name]) => ({
      message: `--${name} names a file of your own, and keeladm rotates only kubeadm's`,
      unsafe: true,
    }));
}
