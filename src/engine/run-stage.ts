import pLimit from "p-limit";
import { publicAction, type Action, type Stage } from "../cluster/action.ts";
import type { ActionContext } from "../cluster/actions/context.ts";
import { perform } from "../cluster/actions/perform.ts";
import { KeeladmError, RefusedError } from "../errors.ts";
import type { Situation } from "../state/cluster-state.ts";
import { ProblemsError, type Problem } from "../state/problem.ts";
import { tracedStep } from "../trace.ts";
import type { Session } from "./session.ts";

export interface Step {
  readonly action: Action;
  readonly run: () => Promise<void>;
}

/** Runs steps at the same time. All of them end before any failure is reported, and then all failures are. */
export async function runSteps(session: Session, steps: readonly Step[]): Promise<void> {
  // Where control planes share a stage, none has a healthy etcd until the others run.
  const needEachOther = steps.some(({ action }) =>
    ["start-etcd", "start-control-plane", "update-control-plane"].includes(action.kind),
  );
  const limit = pLimit(needEachOther ? steps.length : session.hostsAtOnce);
  const failures: { action: Action; error: unknown }[] = [];
  await limit.map(steps, async ({ action, run }) => {
    if (session.signal.aborted) return;
    session.emit({ type: "action-started", action });
    try {
      await tracedStep(action.node, action.kind, run);
      session.emit({ type: "action-finished", action });
    } catch (error) {
      failures.push({ action, error });
      session.emit({ type: "action-failed", action });
    }
  });
  session.signal.throwIfAborted();
  const problems = failures.map(({ action, error }): Problem => {
    if (!(error instanceof KeeladmError)) throw error;
    return {
      host: action.node,
      message: error.message,
      hint: error.hint ?? "Mend the cause and run the command again: it carries on from here.",
      ...(error instanceof RefusedError && { unsafe: true }),
    };
  });
  if (problems.length > 0)
    throw new ProblemsError(`${[...new Set(failures.map(({ action }) => action.kind))].join(", ")} failed:`, problems);
}

/** For actions that use nothing of the file but its settings. */
export function runPlainStage(stage: Stage, session: Session, situation: Situation): Promise<void> {
  const drain = { ...session.timeout, deleteUnmanagedPods: false };
  return runStage(stage, { session, situation, agentSource: "", contents: new Map(), addons: [], drain });
}

export function runStage(stage: Stage, context: Omit<ActionContext, "action">): Promise<void> {
  return runSteps(
    context.session,
    stage.map((action) => ({ action: publicAction(action), run: () => perform[action.kind]({ ...context, action }) })),
  );
}
