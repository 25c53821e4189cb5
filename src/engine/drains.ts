import type { KubeClient } from "../clients/kube/client.ts";
import {
  cordonAnnotation,
  describeUnmanaged,
  drain,
  drainedAnnotation,
  riskTo,
  uncordon,
  unmanagedPodsHint,
  type PodAtRisk,
} from "../clients/kube/drain.ts";
import type { NodeSummary } from "../clients/kube/objects.ts";
import { groupBy } from "../group-by.ts";
import { reportIn } from "../node/agent-report.ts";
import { hasJoined, mustJoin, type ClusterState } from "../state/cluster-state.ts";
import type { Problem } from "../state/problem.ts";
import { selfJoinedNodes, type SelfJoinedNode } from "../state/self-joined.ts";
import { inCluster } from "./change.ts";
import type { NodeViews } from "./node-view.ts";
import type { Resource } from "./resource.ts";
import type { Schedule, ScheduledChange, Sequence, Stage } from "./stage.ts";

export interface DrainPolicy {
  /** How long a node's pods may take to leave. */
  readonly seconds: number;
  readonly deleteUnmanagedPods: boolean;
}

const drainNode = inCluster<DrainPolicy & { readonly name: string }>(
  "drain-node",
  async ({ name, ...policy }, { controlPlane, signal }) => drain(await controlPlane.api(), name, { ...policy, signal }),
);

const uncordonNode = inCluster<string>("uncordon-node", async (name, { controlPlane }) =>
  uncordon(await controlPlane.api(), name),
);

const uncordoning = { reason: "its change is done", leavesHosts: true };

/** By keeladm. An administrator's own cordon is never lifted. */
export const isCordoned = (kube: NodeSummary | undefined): boolean =>
  (kube?.annotations[cordonAnnotation] ?? kube?.annotations[drainedAnnotation]) !== undefined;

const isDrained = (kube: NodeSummary): boolean => kube.unschedulable && drainedAnnotation in kube.annotations;

function hasEndedRollout({ kube }: SelfJoinedNode): boolean {
  const { working, failure } = reportIn(kube.annotations) ?? {};
  return !working && failure === undefined;
}

/** It comes early in a list, since the pods of the next node to be drained may have nowhere else to go. */
export const cordons: Resource = {
  name: "node",
  diff: (state) => ({
    changes: [...state.listed.filter(hasJoined), ...selfJoinedNodes(state).filter(hasEndedRollout)].flatMap(
      ({ kube }) => (kube && isCordoned(kube) ? [uncordonNode(kube, kube.name, uncordoning)] : []),
    ),
  }),
};

const disturbsPods = ({ drains, disrupts }: ScheduledChange): boolean =>
  drains === true || disrupts?.includes("workloads") === true;

/** A node stays cordoned only for the rollout that comes next. If it waited for a later one, every node could end up drained. */
export function withoutEarlyUncordons(groups: readonly Sequence[][]): Sequence[][] {
  const next = groups.find((sequences) => sequences.some((sequence) => sequence.some(disturbsPods))) ?? [];
  const pending = new Set(next.flat().flatMap((change) => (disturbsPods(change) ? change.node : [])));
  const isEarly = ({ kind, node }: ScheduledChange): boolean => kind === "uncordon-node" && pending.has(node);
  return groups.map((sequences) => sequences.filter((sequence) => !sequence.some(isEarly)));
}

/** Those that are about to join count. */
const hasSeveralNodes = ({ api, listed }: ClusterState): boolean =>
  new Set([...(api?.nodes ?? []), ...listed.filter(mustJoin)].map(({ name }) => name)).size > 1;

/** Returns a function that takes each batch in its order, and puts the drains before its steps and the uncordons after them. */
export function drainer(
  state: ClusterState,
  nodes: NodeViews,
  policy: DrainPolicy,
): (steps: readonly Stage[]) => Stage[] {
  const podsCanMove = hasSeveralNodes(state);
  const uncordoned = new Set<string | undefined>();
  return (steps) => {
    const [before, after]: [ScheduledChange[], ScheduledChange[]] = [[], []];
    const all = steps.flat();
    for (const [name, changes] of groupBy(all.filter(disturbsPods), ({ node = "" }) => node)) {
      const node = nodes.get(name);
      if (!node?.kube) continue;
      const [leaves, cause] = [node.pool === undefined, changes.find(({ drains }) => drains)];
      const isEmpty = isDrained(node.kube) && !uncordoned.has(name);
      // The pods of a dead node go with its Node. And with no other node to go to, a disruption budget would never let pods leave.
      const isDue = cause !== undefined && !isEmpty && (leaves ? node.inService : podsCanMove);
      const reason = leaves && !cause?.partOf ? "it has left the file" : `for ${cause?.partOf ?? cause?.kind}`;
      const description = {
        reason,
        removes: leaves,
        restarts: leaves ? [] : ["its pods"],
        evicts: true,
        leavesHosts: true,
        partOf: cause?.partOf,
      };
      if (isDue) before.push({ ...drainNode(node, { ...policy, name }, description), resource: "node" });
      if (!leaves && (isDue || (isCordoned(node.kube) && !uncordoned.has(name))))
        after.push({ ...uncordonNode(node, name, uncordoning), resource: "node" });
    }
    for (const { kind, node } of [...all, ...after]) if (kind === "uncordon-node") uncordoned.add(node);
    return [before, ...steps, after];
  };
}

/** By the node's name. */
export type PodsAtRisk = ReadonlyMap<string, readonly PodAtRisk[]>;

export const evictsPods = ({ stages }: Schedule): boolean => stages.flat().some(({ evicts }) => evicts);

export async function readPodsAtRisk(api: KubeClient): Promise<PodsAtRisk> {
  return groupBy((await api.list("/api/v1/pods", riskTo)).items.flat(), ({ node }) => node);
}

/** Has the first change that ends a node's pods say what is lost, and refuses where that is more than was allowed. */
export function accountForPods(planned: Schedule, pods: PodsAtRisk, { deleteUnmanagedPods }: DrainPolicy): Schedule {
  const [problems, left]: [Problem[], Map<string, readonly PodAtRisk[]>] = [[], new Map(pods)];
  const account = (change: ScheduledChange): ScheduledChange => {
    const { node = "", evicts, destroys = [] } = change;
    const atRisk = evicts ? left.get(node) : undefined;
    if (!atRisk) return change;
    left.delete(node);
    const unmanaged = atRisk.flatMap((pod) => (pod.unmanaged ? pod.name : []));
    if (unmanaged.length > 0 && !deleteUnmanagedPods)
      problems.push({ host: node, message: describeUnmanaged(unmanaged), hint: unmanagedPodsHint, unsafe: true });
    return {
      ...change,
      destroys: [...destroys, ...unmanaged.map((name) => `the pod ${name}`)],
      discards: atRisk.flatMap((pod) => (pod.hasEmptyDir ? `the emptyDir data of ${pod.name}` : [])),
    };
  };
  const stages = planned.stages.map((stage) => stage.map(account));
  return problems.length > 0 ? { ...planned, stages: [], problems } : { ...planned, stages };
}
