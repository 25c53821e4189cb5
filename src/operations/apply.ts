import { decodeSavedPlan, holdTo, type SavedPlan } from "../engine/saved-plan.ts";
import { RefusedError, UsageError } from "../errors.ts";
import { clusterWorkflow } from "../resources/cluster.ts";
import { reconcileInSteps } from "../resources/upgrade/in-steps.ts";
import type { Cluster } from "../spec/cluster.ts";
import { limits } from "../spec/limits.ts";
import { readAtMost } from "../spec/read-input.ts";
import { inCheckedSession, inputsOf } from "./desired-state.ts";
import { finish, type ApplyResult, type ChangeOptions } from "./results.ts";

export interface ApplyOptions extends ChangeOptions {
  /** Removes the nodes and add-ons that have left the file. */
  readonly prune?: boolean | undefined;
  /** The path of a saved plan. Only that is run, with the options that it was made with, and it needs no `confirm`. */
  readonly plan?: string | undefined;
}

/** Creates, grows, repairs, reconfigures or upgrades a cluster until it matches its file. */
export async function apply(cluster: Cluster, options: ApplyOptions = {}): Promise<ApplyResult> {
  const saved = options.plan === undefined ? undefined : await readSavedPlan(options.plan, cluster, options);
  return inCheckedSession(cluster, options, (saved ?? options).prune ?? false, async (driver, session, desired) => {
    const held = saved && {
      deleteUnmanagedPods: saved.deleteUnmanagedPods,
      confirm: options.confirm ?? ((): boolean => true),
      review: holdTo(saved, await inputsOf(cluster, desired, session)),
    };
    return finish(await reconcileInSteps(driver, clusterWorkflow(desired), { ...options, ...held }), driver, options);
  });
}

async function readSavedPlan(path: string, { name }: Cluster, options: ApplyOptions): Promise<SavedPlan> {
  const bytes = await readAtMost(path, limits.planBytes, "`keeladm plan --out FILE` writes a plan.");
  if (!bytes) throw new UsageError(`${path} is larger than the limit of 64 MiB for a plan`);
  const saved = decodeSavedPlan(new TextDecoder().decode(bytes), path);
  if (saved.cluster !== name)
    throw new RefusedError(`${path} is a plan for the cluster ${saved.cluster}, not for ${name}`);
  const added = (["prune", "deleteUnmanagedPods"] as const).find((option) => options[option] && !saved[option]);
  if (added) throw new UsageError(`the plan was made without ${added}, and runs only as it was made`);
  return saved;
}
