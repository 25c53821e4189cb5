import { publicAction, type Action, type PlannedAction } from "../cluster/action.ts";
import { lookAtAddons } from "../cluster/addon-effects.ts";
import { plannerWithLosses } from "../cluster/at-stake.ts";
import { lookAtEdge } from "../cluster/edge.ts";
import { lookUnderLock } from "../cluster/look.ts";
import { withClusterLock, type ClusterLock } from "../engine/locks.ts";
import { runStage } from "../engine/run-stage.ts";
import { inSession, type Session } from "../engine/session.ts";
import { KeeladmError } from "../errors.ts";
import type { Cluster } from "../spec/cluster.ts";
import { ProblemsError, stopFor } from "../state/problem.ts";
import { tracedStep } from "../trace.ts";
import {
  intentOf,
  publicPlan,
  requireConfirmation,
  wishesOf,
  type ConfirmOptions,
  type DrainChoices,
  type PlanOptions,
  type Wishes,
} from "./plan.ts";

export interface ChangeOptions extends ConfirmOptions, DrainChoices {
  /** How long a node's pods may take to leave. The default is the file's `timeouts.drain`. */
  readonly drainSeconds?: number | undefined;
}

export interface ApplyOptions extends PlanOptions, ChangeOptions {}

export interface ApplyResult {
  /** What was done. Empty if the cluster already matched its file. */
  readonly actions: readonly Action[];
}

/** An action that has succeeded this often and is planned again is not doing what it should. */
const maxRuns = 3;

const keyOf = ({ kind, node, member, addon, pool, destroys = [] }: PlannedAction): string =>
  [kind, node, member, addon, pool, ...destroys].join(" ");

/** Creates, grows, repairs, reconfigures or upgrades a cluster until it matches its file. */
export async function apply(cluster: Cluster, options: ApplyOptions = {}): Promise<ApplyResult> {
  const wishes = await wishesOf(cluster, options);
  return inSession(cluster, options, (session) =>
    withClusterLock(session, (lock) => converge(session, lock, options, wishes)),
  );
}

/** The one loop: observe, plan, run the first stage, and again. */
export async function converge(
  session: Session,
  lock: ClusterLock,
  options: ChangeOptions,
  wishes: Wishes,
): Promise<ApplyResult> {
  const { drainSeconds = session.cluster.timeouts.drain, deleteUnmanagedPods = false } = options;
  const intent = await intentOf(session.cluster, wishes, options);
  const planFor = plannerWithLosses(session, intent);
  const { agentSource, poolAgent, contents, addons } = intent;
  const done: PlannedAction[] = [];
  const [runs, confirmed] = [new Map<string, number>(), new Set<string>()];
  for (;;) {
    const seen = await tracedStep(undefined, "observe", () => lookUnderLock(session, lock));
    const situation = addons ? await lookAtAddons(session, await lookAtEdge(session, seen), intent) : seen;
    const plan = await planFor(situation);
    if (plan.problems.length > 0) stopFor([...plan.problems, ...plan.unreachable]);

    const [stage] = plan.stages;
    if (!stage) {
      for (const text of plan.warnings) session.emit({ type: "warning", text });
      if (plan.unreachable.length > 0)
        throw new ProblemsError("the rest is done, but these hosts could not be reached:", plan.unreachable);
      return { actions: done.map(publicAction) };
    }

    await session.supply.verify(situation);
    const unconfirmed = plan.stages.flat().filter((action) => action.impact && !confirmed.has(keyOf(action)));
    if (unconfirmed.length > 0) await requireConfirmation(options, publicPlan(plan));
    for (const action of unconfirmed) confirmed.add(keyOf(action));

    for (const action of stage) {
      const count = (runs.get(keyOf(action)) ?? 0) + 1;
      if (count > maxRuns)
        throw new KeeladmError(
          `${action.kind} has run ${maxRuns} times on ${action.node ?? "the cluster"}, and still: ${action.reason}`,
        );
      runs.set(keyOf(action), count);
    }
    if (stage.some(({ kind }) => kind !== "start-machine")) lock.requireMajority(situation.nodes);
    await runStage(stage, {
      session,
      situation,
      agentSource,
      poolAgent,
      contents,
      addons: addons?.wanted ?? [],
      drain: { seconds: drainSeconds, signal: session.signal, deleteUnmanagedPods },
    });
    done.push(...stage);
  }
}
