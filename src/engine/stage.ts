import type { KeeladmError } from "../errors.ts";
import type { Problem } from "../state/problem.ts";
import type { Change } from "./change.ts";

export interface ScheduledChange extends Change {
  readonly resource: string;
  /** What its host must still be when it starts. */
  readonly precondition?: string | undefined;
  /** If it fails, its node is passed over, and the run goes on. */
  readonly passable?: boolean;
  /** Scratch data that goes with it. Pods move during a run, so consent is not bound to these. */
  readonly discards?: readonly string[];
}

/** Changes that run at the same time. */
export type Stage = readonly ScheduledChange[];

export interface Schedule {
  /** Only the first is certain. The rest is what follows if it does as expected, and is planned anew after it. */
  readonly stages: readonly Stage[];
  readonly problems: readonly Problem[];
  readonly unreachable: readonly Problem[];
  readonly warnings: readonly string[];
}

export const scheduleOf = (only: ScheduledChange): Schedule => ({
  stages: [[only]],
  problems: [],
  unreachable: [],
  warnings: [],
});

export interface Outcome {
  readonly change: ScheduledChange;
  /** Set if it did not succeed: it is a `StaleChangeError`, or the change was passable. */
  readonly error?: KeeladmError | undefined;
}

/** One resource's changes to one node, in order. */
export type Sequence = readonly ScheduledChange[];
