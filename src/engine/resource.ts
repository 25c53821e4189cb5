import type { ClusterState } from "../state/cluster-state.ts";
import type { Problem } from "../state/problem.ts";
import type { Change } from "./change.ts";
import type { ChangeContext } from "./context.ts";

/** One thing that keeladm keeps as the file says: the kubelets, etcd's members, the add-ons. */
export interface Resource {
  /** Its topic, which plans show. */
  readonly name: string;
  /** Reads what the hosts' facts and the inventory do not tell. It changes nothing. */
  readonly observe?: (state: ClusterState, context: ChangeContext) => Promise<Partial<ClusterState>>;
  /** Pure. */
  readonly diff: (state: ClusterState, hasRun: HasRun) => Diff;
}

/** Whether this run has made a change. It is for what no observation would show. */
export type HasRun = (change: Change) => boolean;

export interface Diff {
  /** Those of one node run in this order. Which nodes go together, and which first, is for the scheduler. */
  readonly changes?: readonly Change[];
  /** Any of these stops the run before its next change. */
  readonly problems?: readonly Problem[];
  /** What is passed over. The rest goes ahead, and the run then fails. */
  readonly unreachable?: readonly Problem[];
  readonly warnings?: readonly string[];
  /** Set if no later resource can be planned yet. It finishes the sentence "the rest is planned once …". */
  readonly planRestOnce?: string | undefined;
}

export const mergeDiffs = (diffs: readonly Diff[]): Required<Omit<Diff, "planRestOnce">> => ({
  changes: diffs.flatMap(({ changes = [] }) => changes),
  problems: diffs.flatMap(({ problems = [] }) => problems),
  unreachable: diffs.flatMap(({ unreachable = [] }) => unreachable),
  warnings: diffs.flatMap(({ warnings = [] }) => warnings),
});

/** In the order of work. Those in an inner list are worked on at the same time. */
export type Resources = readonly (Resource | readonly Resource[])[];

/** A desired state: what `apply`, `restore` or `destroy` wants of a cluster. */
export interface Workflow {
  readonly resources: Resources;
  /** Whether a stage may run only while no other run can. By default, each. */
  readonly needsLock?: (state: ClusterState, stage: readonly Change[]) => boolean;
}

/** A resource that only refuses. */
export const check = (
  name: string,
  ...finders: readonly ((state: ClusterState) => readonly Problem[])[]
): Resource => ({
  name,
  diff: (state) => ({ problems: finders.flatMap((find) => find(state)) }),
});
