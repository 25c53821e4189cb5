import type { TextMap } from "../clients/kube/objects.ts";

/** A node gives itself this label, so it shows where a node says that it belongs, and grants nothing. */
export const poolLabel = "keeladm/pool";
/** `apply` sets this on a self-joined Node to a new value, when that is to take up its pool's document. */
export const rolloutAnnotation = "keeladm/turn";
/** Set on a self-joined Node while it has a `Task` to do. */
export const taskAnnotation = "keeladm/task";
export const reportAnnotation = "keeladm/agent";
/** On the node's own Lease, which is the only one that a node may write. */
export const heartbeatAnnotation = "keeladm/agent-renewed";
export const heartbeatSeconds = 60;
export const nodeLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/** Work beyond its pool's document, which keeladm would do over SSH on another node. */
export interface Task {
  readonly kind: "reboot" | "patch" | "change-ca" | "renew-tokens";
  /** The boot that is to end, or the rotation that the task is part of. */
  readonly subject: string;
}

export interface TaskProgress extends Partial<Task> {
  /** New each time that it is asked for. */
  readonly id?: string | undefined;
  readonly working?: boolean | undefined;
  readonly failure?: string | undefined;
}

export interface AgentReport {
  /** The revision of its pool's document; or, where `apply` reaches the node by SSH, a digest of the agent's own files. */
  readonly applied?: string | undefined;
  /** The last rollout that it has begun. Nodes store this name, and the annotation's. */
  readonly turn?: string | undefined;
  readonly working?: boolean | undefined;
  readonly failure?: string | undefined;
  /** What has been changed by hand on a self-joined node, and only a rollout may put back. */
  readonly drift?: string | undefined;
  /** The last task that a self-joined node has begun. It is empty before the first, and missing if the agent takes none. */
  readonly task?: TaskProgress | undefined;
  /** The id of this boot, if a self-joined node's packages ask for another. */
  readonly staleBoot?: string | undefined;
}

const printable = (value: unknown): string | undefined =>
  typeof value === "string" ? value.slice(0, 2000).replace(/(?!\n)\p{Cc}/gu, " ") : undefined;

/** The node wrote it, and may have written anything. */
export function reportIn(annotations: TextMap): AgentReport | undefined {
  try {
    const { applied, turn, working, failure, drift, task, staleBoot } = JSON.parse(
      annotations[reportAnnotation] ?? "",
    ) as AgentReport;
    return {
      applied: printable(applied),
      turn: printable(turn),
      working: working === true,
      failure: printable(failure),
      drift: printable(drift),
      task: task && { ...task, working: task.working === true, failure: printable(task.failure) },
      staleBoot,
    };
  } catch {
    return undefined;
  }
}

export function hasFinished(annotations: TextMap, { kind, subject }: Task): boolean {
  const { task } = reportIn(annotations) ?? {};
  return task?.kind === kind && task.subject === subject && !task.working && task.failure === undefined;
}
