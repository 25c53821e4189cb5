import writeFileAtomic from "write-file-atomic";
import type { RunOptions } from "../engine/events.ts";
import type { Plan } from "../engine/plan.ts";
import type { ReconcileOptions } from "../engine/reconcile.ts";
import { savedPlanOf } from "../engine/saved-plan.ts";
import { messageOf, UsageError } from "../errors.ts";
import { clusterWorkflow } from "../resources/cluster.ts";
import { reconcileInSteps } from "../resources/upgrade/in-steps.ts";
import type { Cluster } from "../spec/cluster.ts";
import { encodeRecord } from "../stored.ts";
import { inCheckedSession, inputsOf } from "./desired-state.ts";
import { finish, type DrainChoices } from "./results.ts";

export interface PlanOptions extends RunOptions, DrainChoices {
  /** Removes the nodes and add-ons that have left the file. */
  readonly prune?: boolean | undefined;
  /** Where to save the plan, for `apply` to run. */
  readonly out?: string | undefined;
}

/** Reads the hosts and says what `apply` would do. It changes nothing, and throws where `apply` would refuse. */
export function plan(cluster: Cluster, options: PlanOptions = {}): Promise<Plan> {
  const { prune = false, deleteUnmanagedPods = false, out } = options;
  const dryRun = { ...options, dryRun: true };
  return inCheckedSession(cluster, dryRun, prune, async (driver, session, desired) => {
    const review: ReconcileOptions["review"] = async (schedule, state) => {
      if (out === undefined) return;
      const inputs = await inputsOf(cluster, desired, session);
      const saved = savedPlanOf(schedule, state, inputs, { prune, deleteUnmanagedPods });
      await writeFileAtomic(out, encodeRecord(saved)).catch((cause: unknown) => {
        throw new UsageError(`cannot write the plan: ${messageOf(cause)}`, { cause });
      });
    };
    return finish(await reconcileInSteps(driver, clusterWorkflow(desired), { ...dryRun, review }), driver, dryRun);
  });
}
