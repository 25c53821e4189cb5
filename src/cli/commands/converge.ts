import { shellLine } from "../../clients/ssh/arguments.ts";
import type { Plan } from "../../engine/plan.ts";
import { exitStatus } from "../../errors.ts";
import { apply as applyCluster } from "../../operations/apply.ts";
import { destroy as destroyCluster, type DestroyOptions } from "../../operations/destroy.ts";
import { plan as planCluster, type PlanOptions } from "../../operations/plan.ts";
import type { ApplyResult, ChangeOptions, DrainChoices } from "../../operations/results.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { ProblemsError } from "../../state/problem.ts";
import { formatPlan, interactively, type ConsentFlags, type Interaction } from "../interaction.ts";
import { clusterOf, type ClusterInvocation, type Invocation } from "../invocation.ts";
import { counted, printResult, say, warn } from "../output.ts";
import { formatCriticalPath, tracing } from "../trace.ts";

export interface DrainFlags extends DrainChoices {
  readonly drainTimeout?: number | undefined;
}

/** What the flags of a command that changes a cluster ask of its operation. */
const changeOptions = (
  { name }: Cluster,
  flags: ConsentFlags & DrainFlags,
  interaction: Interaction,
): ChangeOptions => ({
  ...interaction,
  dryRun: flags.dryRun,
  drainSeconds: flags.drainTimeout,
  deleteUnmanagedPods: flags.deleteUnmanagedPods,
  confirm: interaction.confirmFor(name, flags),
});

export interface ApplyFlags extends ConsentFlags, DrainFlags {
  readonly prune?: boolean | undefined;
  readonly plan?: string | undefined;
  readonly trace?: string | undefined;
}

const unchanged = (name: string): string => `Nothing to do: ${name} matches its file, so no changes are needed.`;

export function summarise(name: string, { actions }: ApplyResult): string {
  return actions.length === 0
    ? unchanged(name)
    : `${name} matches its file, after ${counted(actions.length, "action")} in ${process.uptime().toFixed(1)} s.`;
}

/** Prints the result of an operation that changes a cluster, or after a dry run its plan. */
export function printChanges(
  { output, dryRun }: Invocation & ConsentFlags,
  result: Plan,
  done: () => string,
  idle = "Nothing to do.",
): void {
  if (!dryRun) return printResult(output, result, done);
  const { actions, warnings, unreachable } = result;
  for (const warning of warnings) warn(warning);
  const nothing = unreachable.length > 0 ? "Nothing to do on the hosts that answer." : idle;
  const problems = unreachable.length > 0 ? unreachable : undefined;
  printResult(output, { ...result, problems }, () => (actions.length === 0 ? nothing : formatPlan(result)));
  if (problems) throw new ProblemsError("these hosts could not be reached, and would be passed over:", problems);
}

export type ChangeFlags = ClusterInvocation & ConsentFlags & DrainFlags;

/** Runs an operation that changes the cluster, as its flags ask. */
export async function change(
  flags: ChangeFlags,
  operation: (cluster: Cluster, options: ChangeOptions) => Promise<Plan>,
): Promise<{ name: string; result: Plan }> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) => operation(cluster, changeOptions(cluster, flags, options)));
  return { name: cluster.name, result };
}

export const printApplied = (flags: Invocation & ConsentFlags, name: string, result: Plan): void =>
  printChanges(flags, result, () => summarise(name, result), unchanged(name));

export async function plan(
  flags: ClusterInvocation & PlanOptions & { readonly check?: boolean | undefined },
): Promise<void> {
  const [cluster, { prune, deleteUnmanagedPods, out }] = [await clusterOf(flags), flags];
  const result = await interactively(flags, (options) =>
    planCluster(cluster, { ...options, prune, deleteUnmanagedPods, out }),
  );
  if (out !== undefined) say(`Saved the plan. To run it: keeladm apply --plan ${shellLine([out])}`);
  printApplied({ ...flags, dryRun: true }, cluster.name, result);
  if (flags.check && result.actions.length > 0) process.exitCode = exitStatus.workFound;
}

export async function applyAsAsked(
  cluster: Cluster,
  flags: Invocation & ApplyFlags,
  onAction?: () => void,
): Promise<ApplyResult> {
  const { result, recorded } = await tracing(flags.trace, () =>
    interactively(flags, (options) =>
      applyCluster(cluster, {
        // A saved plan has been reviewed. A large removal still needs the cluster's name.
        ...changeOptions(cluster, { ...flags, yes: flags.yes ?? flags.plan !== undefined }, options),
        onProgress(event) {
          if (event.type === "action-started") onAction?.();
          options.onProgress?.(event);
        },
        prune: flags.prune,
        plan: flags.plan,
      }),
    ),
  );
  if (result.actions.length > 0 && !flags.dryRun) say(formatCriticalPath(recorded));
  return result;
}

export async function apply(flags: ClusterInvocation & ApplyFlags): Promise<void> {
  const cluster = await clusterOf(flags);
  printApplied(flags, cluster.name, await applyAsAsked(cluster, flags));
}

export async function destroy(
  flags: ClusterInvocation & ConsentFlags & Pick<DestroyOptions, "deleteVolumes">,
): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) =>
    destroyCluster(cluster, {
      ...options,
      confirmName: flags.confirm,
      dryRun: flags.dryRun,
      deleteVolumes: flags.deleteVolumes,
    }),
  );
  printChanges(flags, result, () =>
    result.nodes.length > 0
      ? `Destroyed ${cluster.name} on ${result.nodes.join(", ")}.`
      : result.actions.some(({ kind }) => kind === "delete-control-plane" || kind === "clear-project")
        ? `Destroyed ${cluster.name}.`
        : `No host holds ${cluster.name}.`,
  );
}
