import { inCluster, type Description } from "../../engine/change.ts";
import type { Diff } from "../../engine/resource.ts";
import { hasFinished, type Task } from "../../node/agent-report.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { isReady } from "../../state/observed.ts";
import { selfJoinedNodes } from "../../state/self-joined.ts";
import { runTask } from "../self-join/ask-agent.ts";
import { unreadyProblem } from "./obstacles.ts";

/** Pods run on while a kubelet restarts. */
export const describeMove = (reason: string): Description => ({
  reason,
  restarts: ["kubelet"],
  disrupts: ["workloads"],
});

const moveSelfJoined = inCluster<{ name: string; task: Task }>(
  "move-self-joined",
  async ({ name, task }, { controlPlane, signal }) => runTask(await controlPlane.api(), name, task, signal),
);

/** Nothing could reach one that missed its move, so the rotation waits for it. */
export function selfJoinedMoves(state: ClusterState, task: Task, reason: string): Diff {
  const due = selfJoinedNodes(state).flatMap(({ kube }) => (hasFinished(kube.annotations, task) ? [] : kube));
  return {
    changes: due.map((kube) =>
      moveSelfJoined(kube, { name: kube.name, task }, { ...describeMove(reason), subject: task.kind }),
    ),
    problems: due.filter((kube) => !isReady(kube)).map(({ name }) => unreadyProblem(name)),
  };
}
