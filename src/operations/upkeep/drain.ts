import { drainWorkflow, uncordonWorkflow } from "../../resources/upkeep.ts";
import type { Cluster } from "../../spec/cluster.ts";
import type { ApplyResult, ChangeOptions, ConfirmOptions } from "../results.ts";
import { runWorkflow } from "../run-workflow.ts";

/** Cordons a node and evicts its pods, for work by hand. No other operation lifts that cordon. */
export function drain(cluster: Cluster, node: string, options: ChangeOptions = {}): Promise<ApplyResult> {
  const { drainSeconds: seconds = cluster.timeouts.drain, deleteUnmanagedPods = false } = options;
  return runWorkflow(cluster, drainWorkflow(node, { seconds, deleteUnmanagedPods }), options);
}

export const uncordon = (cluster: Cluster, node: string, options: ConfirmOptions = {}): Promise<ApplyResult> =>
  runWorkflow(cluster, uncordonWorkflow(node), options);
