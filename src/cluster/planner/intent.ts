import type { WantedAddon } from "../../resources/addons/wanted.ts";
import type { Problem } from "../../state/problem.ts";
import type { Stage } from "../action.ts";
import type { Contents } from "../wanted-files.ts";

/** What the operator asks for, beyond the file. */
export interface Intent {
  /** The agent that nodes should run. */
  readonly agentSource: string;
  /** The program of nodes that join by themselves, if the file has any. */
  readonly poolAgent?: string | undefined;
  readonly contents?: Contents;
  /** Whether nodes and add-ons that have left the file are removed. */
  readonly prune: boolean;
  /** Nodes that have left the file and only leave the cluster's records, whatever their hosts hold. */
  readonly forget?: readonly string[];
  readonly deleteUnmanagedPods?: boolean;
  /** Left out by a rescue, which must not depend on a chart, a manifest or an edge cluster being at hand. */
  readonly addons?: { readonly wanted: readonly WantedAddon[]; readonly hasHelm: boolean };
}

/** One part of a plan. */
export interface Part {
  readonly stages: readonly Stage[];
  readonly problems?: readonly Problem[];
}
