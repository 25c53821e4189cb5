import { bootProbe } from "../../resources/reboot/boot.ts";
import { patchWorkflow, rebootWorkflow, requiredRebootsWorkflow, type Request } from "../../resources/upkeep.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { poolsNamed } from "../../state/named-node.ts";
import type { ApplyResult, ChangeOptions } from "../results.ts";
import { runWorkflow } from "../run-workflow.ts";

export interface PatchOptions extends ChangeOptions {
  /** With neither these nor `nodes`, every node is meant. */
  readonly pools?: readonly string[] | undefined;
  /** By name, or by the address in the file. */
  readonly nodes?: readonly string[] | undefined;
  /** How long a host may take to come back. The default is a quarter of an hour. */
  readonly rebootSeconds?: number | undefined;
}

export interface RebootOptions extends PatchOptions {
  /** Only the hosts whose packages ask for it. */
  readonly ifRequired?: boolean | undefined;
}

const requestOf = (cluster: Cluster, { pools = [], nodes = [], rebootSeconds = 900 }: PatchOptions): Request => ({
  pools: poolsNamed(cluster, pools).map(({ name }) => name),
  nodes,
  seconds: rebootSeconds,
});

/** Drains and reboots nodes within the budgets, and waits until each is back. */
export async function reboot(cluster: Cluster, options: RebootOptions = {}): Promise<ApplyResult> {
  const request = requestOf(cluster, options);
  const workflow = options.ifRequired ? requiredRebootsWorkflow(request) : rebootWorkflow(request, Date.now());
  return runWorkflow(cluster, workflow, options, [bootProbe]);
}

/** Upgrades the packages of the nodes' systems, and reboots those that then need it. */
export async function patch(cluster: Cluster, options: PatchOptions = {}): Promise<ApplyResult> {
  return runWorkflow(cluster, patchWorkflow(requestOf(cluster, options)), options, [bootProbe]);
}
