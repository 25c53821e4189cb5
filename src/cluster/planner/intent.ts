import type { Stage } from "../action.ts";
import type { Problem } from "../problem.ts";

/** What the operator asks for, beyond the file. */
export interface Intent {
  /** The agent that nodes should run. */
  readonly agentSource: string;
  /** Whether nodes that have left the file are removed, or the names of those that are. */
  readonly prune: boolean | readonly string[];
}

/** One part of a plan. */
export interface Part {
  readonly stages: readonly Stage[];
  readonly problems?: readonly Problem[];
}
