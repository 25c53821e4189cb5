// Which nodes may be out of service together, and which goes first.
import { isDependable } from "../clients/etcd/quorum.ts";
import { groupBy } from "../group-by.ts";
import type { MaxUnavailable, Pool } from "../spec/cluster.ts";
import { allowedAway } from "../spec/values.ts";
import { isReady } from "../state/observed.ts";
import { isCordoned } from "./drains.ts";
import type { NodeView, NodeViews } from "./node-view.ts";
import { memberFor, type Members } from "./quorum.ts";
import type { Sequence } from "./stage.ts";

/** Sequences that run side by side. */
export type Batch = readonly Sequence[];

/** What disrupts nothing goes first and together, then control planes one at a time, and then workers in batches. */
export function inBatches(sequences: readonly Sequence[], nodes: NodeViews, members: Members): Batch[] {
  const nodeOf = ([first]: Sequence): NodeView | undefined => nodes.get(first?.node ?? "");
  const lanes = groupBy(sequences, (sequence) => {
    // etcd takes one change to its members at a time.
    if (sequence.some(({ etcd }) => etcd === "joins" || typeof etcd === "object")) return "in turn";
    if (!sequence.some(({ disrupts }) => disrupts?.length)) return "together";
    if (nodeOf(sequence)?.isControlPlane !== false) return "in turn";
    return sequence.some(({ urgent }) => urgent) ? "urgent" : "batched";
  });
  const inOrder = (lane: Batch = []): Sequence[] =>
    lane
      .map((sequence) => ({ sequence, rank: rankOf(sequence, nodeOf(sequence), members) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ sequence }) => sequence);
  return [
    lanes.get("together") ?? [],
    ...inOrder(lanes.get("in turn")).map((sequence) => [sequence]),
    lanes.get("urgent") ?? [],
    ...withinBudgets(inOrder(lanes.get("batched")), nodeOf, nodes),
  ].filter((batch) => batch.length > 0);
}

/** What is out of service already costs nothing, so it goes first. etcd's leader goes last, so that the lead changes once. */
function rankOf(sequence: Sequence, node: NodeView | undefined, members: Members): number {
  const touchesEtcd = sequence.some(
    ({ etcd, disrupts = [] }) => typeof etcd === "object" || disrupts.includes("etcd") || disrupts.includes("api"),
  );
  const member = sequence.map((change) => memberFor(change, node, members)).findLast(Boolean);
  if (touchesEtcd && !member?.healthy) return 0;
  if (touchesEtcd && member && !isDependable(member)) return 1;
  if (sequence.some(({ urgent }) => urgent)) return 2;
  if (isCordoned(node?.kube)) return 3;
  return touchesEtcd && member?.leader ? 5 : 4;
}

/** A pool with `maxUnavailable` has a budget of its own. The others share one, or two if some join by themselves. */
function withinBudgets(
  sequences: readonly Sequence[],
  nodeOf: (sequence: Sequence) => NodeView | undefined,
  nodes: NodeViews,
): Batch[] {
  const budgetOf = (node: NodeView | undefined): Pool | boolean | undefined =>
    node?.pool?.maxUnavailable ? node.pool : node?.joinedByItself;
  return [...groupBy(sequences, (sequence) => budgetOf(nodeOf(sequence)))].flatMap(([budget, own]) => {
    const peers = [...nodes.values()].filter((node) => !node.isControlPlane && node.pool && budgetOf(node) === budget);
    const size = batchSize(peers[0]?.pool?.maxUnavailable, peers);
    return Array.from({ length: Math.ceil(own.length / size) }, (_, index) =>
      own.slice(index * size, (index + 1) * size),
    );
  });
}

/** Nodes that are down use the budget up, but never stop the work: it may be what brings them back. */
function batchSize(limit: MaxUnavailable | undefined, peers: readonly NodeView[]): number {
  // A machine that its cloud has deleted leaves a Node that is not Ready for ever.
  const counted = peers.filter(({ kube, joinedByItself, inService }) => (joinedByItself ? inService : kube));
  return Math.max(1, allowedAway(counted.length, limit) - counted.filter(({ kube }) => !isReady(kube)).length);
}
