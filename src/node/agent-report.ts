import type { TextMap } from "../clients/kube/objects.ts";

/** A node gives itself this label, so it shows where a node says that it belongs, and grants nothing. */
export const poolLabel = "keeladm/pool";
/** `apply` sets this on a self-joined Node to a new value, when that is to take up its pool's document. */
export const rolloutAnnotation = "keeladm/turn";
export const reportAnnotation = "keeladm/agent";
/** On the node's own Lease, which is the only one that a node may write. */
export const heartbeatAnnotation = "keeladm/agent-renewed";
export const heartbeatSeconds = 60;
export const nodeLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

export interface AgentReport {
  /** The revision of its pool's document; or, where `apply` reaches the node by SSH, a digest of the agent's own files. */
  readonly applied?: string | undefined;
  /** The last rollout that it has begun. Nodes store this name, and the annotation's. */
  readonly turn?: string | undefined;
  readonly working?: boolean | undefined;
  readonly failure?: string | undefined;
  /** What has been changed by hand on a self-joined node, and only a rollout may put back. */
  readonly drift?: string | undefined;
}

const printable = (value: unknown): string | undefined =>
  typeof value === "string" ? value.slice(0, 2000).replace(/(?!\n)\p{Cc}/gu, " ") : undefined;

/** The node wrote it, and may have written anything. */
export function reportIn(annotations: TextMap): AgentReport | undefined {
  try {
    const { applied, turn, working, failure, drift } = JSON.parse(annotations[reportAnnotation] ?? "") as AgentReport;
    return {
      applied: printable(applied),
      turn: printable(turn),
      working: working === true,
      failure: printable(failure),
      drift: printable(drift),
    };
  } catch {
    return undefined;
  }
}
