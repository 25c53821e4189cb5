import { exitStatus } from "../../errors.ts";
import { apply as applyCluster, type ApplyResult, type ChangeOptions } from "../../operations/apply.ts";
import { destroy as destroyCluster } from "../../operations/destroy.ts";
import { plan as planCluster, type DrainChoices } from "../../operations/plan.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { ProblemsError } from "../../state/problem.ts";
import { formatPlan, interactively, type Consent } from "../interaction.ts";
import { clusterOf, type ClusterInvocation, type Invocation } from "../invocation.ts";
import { counted, printResult, say, warn } from "../output.ts";
import { formatCriticalPath, tracing } from "../trace.ts";

export interface DrainFlags extends DrainChoices {
  readonly drainTimeout?: number | undefined;
}

export const drainOptions = ({ drainTimeout, deleteUnmanagedPods }: DrainFlags): ChangeOptions => ({
  drainSeconds: drainTimeout,
  deleteUnmanagedPods,
});

export interface ApplyFlags extends Consent, DrainFlags {
  readonly prune?: boolean | undefined;
  readonly trace?: string | undefined;
}

const unchanged = (name: string): string => `Nothing to do: ${name} matches its file, so no changes are needed.`;

export function summarise(name: string, { actions }: ApplyResult): string {
  return actions.length === 0
    ? unchanged(name)
    : `${name} matches its file, after ${counted(actions.length, "action")} in ${process.uptime().toFixed(1)} s.`;
}

export async function plan(
  flags: ClusterInvocation &
    DrainChoices & { readonly prune?: boolean | undefined; readonly check?: boolean | undefined },
): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) =>
    planCluster(cluster, { ...options, ...drainOptions(flags), prune: flags.prune }),
  );
  for (const warning of result.warnings) warn(warning);
  const idle = result.unreachable.length > 0 ? "Nothing to do on the hosts that answer." : unchanged(cluster.name);
  printResult(flags.output, result, () => (result.actions.length === 0 ? idle : formatPlan(result)));
  if (result.unreachable.length > 0)
    throw new ProblemsError("these hosts could not be reached, and would be passed over:", result.unreachable);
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
        ...options,
        onProgress(event) {
          if (event.type === "action-started") onAction?.();
          options.onProgress?.(event);
        },
        prune: flags.prune,
        ...drainOptions(flags),
        confirm: options.confirmFor(cluster.name, flags),
      }),
    ),
  );
  if (result.actions.length > 0) say(formatCriticalPath(recorded));
  return result;
}

export async function apply(flags: ClusterInvocation & ApplyFlags): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await applyAsAsked(cluster, flags);
  printResult(flags.output, result, () => summarise(cluster.name, result));
}

export async function destroy(flags: ClusterInvocation & Consent): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) =>
    destroyCluster(cluster, { ...options, confirmName: flags.confirm ?? "" }),
  );
  printResult(flags.output, result, () =>
    result.nodes.length === 0
      ? `No host holds ${cluster.name}.`
      : `Destroyed ${cluster.name} on ${result.nodes.join(", ")}.`,
  );
}
