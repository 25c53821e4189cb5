import type { Convergence, ConvergeOptions } from "../engine/converge.ts";
import type { Driver } from "../engine/driver.ts";
import type { RunOptions } from "../engine/events.ts";
import type { Plan } from "../engine/plan.ts";
import type { ReconcileOptions } from "../engine/reconcile.ts";
import { ProblemsError } from "../state/problem.ts";

export type ConfirmOptions = RunOptions & ConvergeOptions;
export type DrainChoices = Pick<ReconcileOptions, "deleteUnmanagedPods">;
export type ChangeOptions = RunOptions & Omit<ReconcileOptions, "review">;

/** `actions` is what was done, and is empty if nothing had to be. After a dry run, this is the plan. */
export type ApplyResult = Plan;

/** Fails for what was passed over, once the rest is done. */
export function finish({ failures, ...result }: Convergence, driver: Driver, { dryRun }: ConvergeOptions): ApplyResult {
  if (dryRun) return result;
  for (const text of result.warnings) driver.emit({ type: "warning", text });
  const passedOver = [...result.unreachable, ...failures];
  if (passedOver.length === 0) return result;
  const which = failures.length > 0 ? "are not well" : "could not be reached";
  throw new ProblemsError(`the rest is done, but these hosts ${which}:`, passedOver);
}
