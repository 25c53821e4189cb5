import { KeeladmError, RefusedError } from "../errors.ts";
import { groupBy } from "../group-by.ts";
import { problemOf, stopFor, type Problem } from "../state/problem.ts";
import type { Action } from "./action.ts";
import { impactOf, keyOf, StaleChangeError } from "./change.ts";
import { Consent } from "./consent.ts";
import { planOf, type Plan } from "./plan.ts";
import type { History } from "./schedule.ts";
import type { Outcome, Schedule, ScheduledChange, Stage } from "./stage.ts";

export interface ConvergeOptions {
  /**
   * Asked before a plan that restarts or removes something, and again if a later plan holds more of that. Without it,
   * such a plan is refused.
   */
  readonly confirm?: ((plan: Plan) => boolean | Promise<boolean>) | undefined;
  /** Changes nothing. The result is then the plan. */
  readonly dryRun?: boolean | undefined;
}

/** A schedule, with the means to run it. */
export interface Round {
  readonly schedule: Schedule;
  /** Returns how each change ended. It throws for a failure that stops the run. */
  readonly run: (stage: Stage) => Promise<Outcome[]>;
}

export interface Convergence extends Plan {
  /** What was done, or in a dry run what would be. */
  readonly actions: readonly Action[];
  /** Those of the nodes that were passed over. */
  readonly failures: readonly Problem[];
}

/** A change that has run this often and is planned again is not doing what it should. */
const maxRuns = 3;
/** Someone else may win a race for an object, but hardly so often. */
const maxStaleRuns = 5;

/** The one loop: observe and plan, run the first stage, and again. */
export async function converge(
  nextRound: (history: History) => Promise<Round>,
  { confirm, dryRun }: ConvergeOptions,
): Promise<Convergence> {
  const consent = new Consent();
  const outcomes: Outcome[] = [];
  for (;;) {
    const { schedule, run } = await nextRound(historyOf(outcomes));
    if (schedule.problems.length > 0) stopFor([...schedule.problems, ...schedule.unreachable]);
    const [stage, ...later] = schedule.stages;
    if (dryRun) return { ...planOf(schedule), failures: [] };
    if (!stage) return resultOf(schedule, outcomes);

    const changes = schedule.stages.flat();
    if (changes.some((change) => impactOf(change) && !consent.covers(change))) {
      if (!(await confirm?.(planOf(schedule))))
        throw new RefusedError("the plan restarts or removes something, and was not confirmed");
      consent.add(changes);
      // The user may have taken hours to answer.
      continue;
    }

    const earlier = groupBy(outcomes, ({ change }) => keyOf(change));
    for (const change of stage) refuseRepeats(change, earlier.get(keyOf(change)) ?? []);
    const ended = await run(stage);
    outcomes.push(...ended);
    // No observation would show these done, and after a `destroy` there is nothing left to observe.
    if (later.length === 0 && ended.every(({ change, error }) => change.once && !error))
      return resultOf(schedule, outcomes);
  }
}

function historyOf(outcomes: readonly Outcome[]): History {
  return {
    done: new Set(outcomes.flatMap(({ change, error }) => (error ? [] : keyOf(change)))),
    passedOver: new Set(outcomes.filter(hasFailed).flatMap(({ change }) => change.node ?? [])),
  };
}

const hasFailed = ({ error }: Outcome): boolean => error !== undefined && !(error instanceof StaleChangeError);

function refuseRepeats({ kind, node, reason }: ScheduledChange, earlier: readonly Outcome[]): void {
  const stale = earlier.flatMap(({ error }) => error ?? []);
  if (stale.length >= maxStaleRuns)
    throw new KeeladmError(`${kind} was planned ${maxStaleRuns} times, and each time: ${stale.at(-1)?.message}`);
  if (earlier.length - stale.length >= maxRuns)
    throw new KeeladmError(`${kind} has run ${maxRuns} times on ${node ?? "the cluster"}, and still: ${reason}`);
}

function resultOf(last: Schedule, outcomes: readonly Outcome[]): Convergence {
  const done = outcomes.flatMap(({ change, error }) => (error ? [] : change));
  const failures = outcomes
    .filter(hasFailed)
    .flatMap(({ change, error }) => (error ? problemOf(change.node, error) : []));
  return { ...planOf({ ...last, stages: [done] }), failures };
}
