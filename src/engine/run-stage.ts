import pLimit from "p-limit";
import { KeeladmError } from "../errors.ts";
import { problemOf, ProblemsError } from "../state/problem.ts";
import { tracedStep } from "../trace.ts";
import { StaleChangeError } from "./change.ts";
import type { Driver } from "./driver.ts";
import { actionOf } from "./plan.ts";
import type { Outcome, ScheduledChange, Stage } from "./stage.ts";

/** Runs changes at the same time. All of them end before any failure is reported, and then all failures are. */
export async function runStage(
  stage: Stage,
  driver: Pick<Driver, "signal" | "concurrency" | "emit">,
  run: (change: ScheduledChange) => Promise<void>,
): Promise<Outcome[]> {
  // None of these has a healthy etcd until the others run.
  const needEachOther = stage.some(({ etcd }) => etcd === "founds" || etcd === "revives");
  const ended = await pLimit(needEachOther ? stage.length : driver.concurrency).map(stage, async (change) => {
    if (driver.signal.aborted) return { change };
    const action = actionOf(change);
    driver.emit({ type: "action-started", action });
    try {
      await tracedStep(change.node, change.kind, () => run(change));
      driver.emit({ type: "action-finished", action });
      return { change };
    } catch (error) {
      driver.emit({ type: "action-failed", action });
      return { change, error };
    }
  });
  driver.signal.throwIfAborted();

  const outcomes = ended.map(({ change, error }): Outcome => {
    if (error === undefined || error instanceof KeeladmError) return { change, error };
    throw error;
  });
  const fatal = outcomes.flatMap(({ change, error }) =>
    error && !(error instanceof StaleChangeError) && !change.passable ? [{ change, error }] : [],
  );
  if (fatal.length > 0) {
    const kinds = [...new Set(fatal.map(({ change }) => change.kind))].join(", ");
    throw new ProblemsError(
      `${kinds} failed:`,
      fatal.map(({ change, error }) => problemOf(change.node, error)),
    );
  }
  for (const { change, error } of outcomes) {
    const next = error instanceof StaleChangeError ? "waits for a new plan" : "is passed over";
    if (error)
      driver.emit({ type: "note", text: `${change.node ?? change.subject ?? change.kind} ${next}: ${error.message}` });
  }
  return outcomes;
}

/** Shows work that changes nothing in the cluster, such as a backup, as progress. */
export async function runTasks(
  driver: Pick<Driver, "signal" | "concurrency" | "emit">,
  tasks: readonly (Pick<ScheduledChange, "kind" | "resource" | "node" | "reason"> & { run(): Promise<void> })[],
): Promise<void> {
  const runs = new Map<ScheduledChange, () => Promise<void>>(
    tasks.map((task) => [{ ...task, input: undefined }, () => task.run()]),
  );
  await runStage([...runs.keys()], driver, async (change) => runs.get(change)?.());
}
