import { randomBytes, scryptSync } from "node:crypto";
import * as z from "zod";
import { digestOf } from "../clients/host/files.ts";
import { RefusedError, UsageError } from "../errors.ts";
import { removed } from "../redact.ts";
import type { ClusterState } from "../state/cluster-state.ts";
import { ProblemsError } from "../state/problem.ts";
import { decodeRecord } from "../stored.ts";
import type { Action } from "./action.ts";
import { Consent, effectsOf } from "./consent.ts";
import { actionOf } from "./plan.ts";
import { fingerprintOf } from "./schedule.ts";
import type { Schedule, ScheduledChange } from "./stage.ts";

/** What `plan --out` writes. */
export interface SavedPlan {
  readonly cluster: string;
  readonly prune: boolean;
  readonly deleteUnmanagedPods: boolean;
  /** For the reader. */
  readonly actions: readonly Action[];
  /** All that may be done. */
  readonly effects: readonly string[];
  readonly salt: string;
  /** Of the file with all that it names, and of what was observed. */
  readonly digests: Readonly<Record<"file" | "cluster", string>>;
}

const remakeHint = "Make a new plan, and review it.";

/** Both may hold a weak password, which a quick hash would give away to guessing. */
const slowDigest = (value: unknown, salt: string): string => scryptSync(digestOf(value), salt, 32).toString("hex");

/** Neither the order of the changes nor a node's health counts, since an election or a heartbeat can change those. */
function observedPart({ stages }: Schedule, { uid, nodes }: ClusterState): unknown {
  return {
    uid,
    hosts: nodes.map(({ name, facts }) => [name, facts && fingerprintOf(facts)]),
    changes: stages
      .flat()
      .filter(({ waits }) => !waits)
      .map((change) => JSON.stringify([effectsOf(change), change.reason, change.values]))
      .sort(),
  };
}

function savable(change: ScheduledChange): ScheduledChange {
  if (!change.confidential) return change;
  const hide = (value: string | undefined): string | undefined => value && removed;
  return { ...change, values: change.values?.map(({ path, from, to }) => ({ path, from: hide(from), to: hide(to) })) };
}

/** `desired` is all that the plan was made from, but for the cluster. */
export function savedPlanOf(
  schedule: Schedule,
  state: ClusterState,
  desired: unknown,
  options: Pick<SavedPlan, "prune" | "deleteUnmanagedPods">,
): SavedPlan {
  const [salt, changes] = [randomBytes(16).toString("hex"), schedule.stages.flat().map(savable)];
  return {
    cluster: state.cluster.name,
    ...options,
    actions: changes.map(actionOf),
    effects: changes.flatMap(effectsOf),
    salt,
    digests: { file: slowDigest(desired, salt), cluster: slowDigest(observedPart(schedule, state), salt) },
  };
}

/** Refuses a plan that is stale, and then each stage that does more than was reviewed. */
export function holdTo(saved: SavedPlan, desired: unknown): (schedule: Schedule, state: ClusterState) => void {
  if (slowDigest(desired, saved.salt) !== saved.digests.file)
    throw new RefusedError("the plan is stale: the cluster file, a file that it names, or keeladm itself has changed", {
      hint: remakeHint,
    });
  const consent = new Consent(saved.effects);
  let isFirst = true;
  return (schedule, state) => {
    if (isFirst && slowDigest(observedPart(schedule, state), saved.salt) !== saved.digests.cluster)
      throw new RefusedError("the plan is stale: the cluster has changed since it was made", { hint: remakeHint });
    isFirst = false;
    const unreviewed = (schedule.stages[0] ?? []).filter((change) => !change.waits && !consent.covers(savable(change)));
    if (unreviewed.length === 0) return;
    throw new ProblemsError(
      "the run has stopped, since the plan lacks what is due next:",
      unreviewed.map(actionOf).map(({ node, kind, reason }) => ({
        host: node,
        message: `${kind}: ${reason}`,
        hint: remakeHint,
        unsafe: true,
      })),
    );
  };
}

const savedPlanSchema = z.object({
  cluster: z.string(),
  prune: z.boolean(),
  deleteUnmanagedPods: z.boolean(),
  actions: z.array(z.custom<Action>()),
  effects: z.array(z.string()),
  salt: z.string(),
  digests: z.object({ file: z.string(), cluster: z.string() }),
});

export function decodeSavedPlan(text: string, path: string): SavedPlan {
  try {
    return savedPlanSchema.parse(decodeRecord(text, path));
  } catch (cause) {
    if (cause instanceof RefusedError) throw cause;
    throw new UsageError(`${path} is not a saved plan`, {
      cause,
      hint: "`keeladm plan --out FILE` writes one, and `-o json` does not.",
    });
  }
}
