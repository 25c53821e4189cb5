import { groupBy } from "../group-by.ts";
import type { Identification } from "../node/facts.ts";
import type { ClusterState } from "../state/cluster-state.ts";
import { describeProblem } from "../state/problem.ts";
import { impactOf, keyOf, type Change } from "./change.ts";
import { drainer, withoutEarlyUncordons, type DrainPolicy } from "./drains.ts";
import { nodeViews, type NodeViews } from "./node-view.ts";
import { inBatches, type Batch } from "./pacing.ts";
import { QuorumGuard } from "./quorum.ts";
import { mergeDiffs, type Diff, type Resources } from "./resource.ts";
import type { Schedule, ScheduledChange, Sequence, Stage } from "./stage.ts";

/** What a run has behind it. */
export interface History {
  /** The keys of the changes that have succeeded. */
  readonly done: ReadonlySet<string>;
  readonly passedOver: ReadonlySet<string>;
}

const noHistory: History = { done: new Set(), passedOver: new Set() };

/** Turns the resources' changes into stages. It is pure, and the same for a new cluster as for one that has run for years. */
export function schedule(
  resources: Resources,
  state: ClusterState,
  drain: DrainPolicy,
  history: History = noHistory,
): Schedule {
  const { groups, diffs } = diffAll(resources, state, history);
  const nodes = nodeViews(state);
  const withDrains = drainer(state, nodes, drain);
  const quorum = new QuorumGuard(state);
  const stages = withoutEarlyUncordons(groups).flatMap((sequences) => {
    const batches = inBatches(sequences, nodes, quorum.members);
    quorum.judge(batches.flat(2));
    return batches.flatMap((batch) => withDrains(stepsOf(batch))).filter((stage) => stage.length > 0);
  });

  const all = mergeDiffs(diffs);
  const found = [...all.problems, ...quorum.problems];
  // Two resources may meet the same obstacle.
  const problems = [...new Map(found.map((problem) => [describeProblem(problem), problem])).values()];
  const blocked = diffs.flatMap(({ planRestOnce }) => (planRestOnce ? `the rest is planned once ${planRestOnce}` : []));
  return {
    stages: problems.length > 0 ? [] : stages.map((stage) => stage.map((change) => guarded(change, nodes))),
    problems,
    unreachable: all.unreachable,
    warnings: [...all.warnings, ...blocked],
  };
}

function diffAll(
  resources: Resources,
  state: ClusterState,
  { done, passedOver }: History,
): { groups: Sequence[][]; diffs: Diff[] } {
  const [groups, diffs]: [Sequence[][], Diff[]] = [[], []];
  const hasRun = (change: Change): boolean => done.has(keyOf(change));
  const isOpen = (change: Change): boolean =>
    !(change.once && hasRun(change)) && !(change.node !== undefined && passedOver.has(change.node));
  for (const group of resources) {
    const sequences = [group].flat().flatMap(({ name, diff }) => {
      const found = diff(state, hasRun);
      diffs.push(found);
      const changes = (found.changes ?? []).filter(isOpen).map((change) => ({ resource: name, ...change }));
      return [...groupBy(changes, ({ node }) => node).values()];
    });
    if (sequences.length > 0) groups.push(sequences);
    if (diffs.some(({ planRestOnce }) => planRestOnce)) break;
  }
  return { groups, diffs };
}

/** The nodes of a batch take their first steps together, then their second, and so on. */
function stepsOf(batch: Batch): Stage[] {
  return Array.from({ length: Math.max(...batch.map(({ length }) => length)) }, (_, index) =>
    batch.flatMap((sequence) => sequence[index] ?? []),
  );
}

function guarded(change: ScheduledChange, nodes: NodeViews): ScheduledChange {
  const node = nodes.get(change.node ?? "");
  const facts = change.onHost && impactOf(change) ? node?.facts : undefined;
  // An earlier try at a change that disrupts may be what broke the node. It must then not go on to the next.
  const isHarmless = (change.undoes || (!change.disrupts && !impactOf(change))) && !node?.facts?.interrupted;
  const passable = node?.isAilingWorker === true && isHarmless && !change.required;
  return { precondition: facts && fingerprintOf(facts), passable, ...change };
}

/** Changes when a host is reinstalled, goes to another cluster, or is changed by another run. */
export const fingerprintOf = ({ machineId, identity, record }: Identification): string =>
  JSON.stringify([machineId, identity, record]);
