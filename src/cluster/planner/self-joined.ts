import { digestOf } from "../../clients/host/files.ts";
import { cordonAnnotation } from "../../clients/kube/drain.ts";
import { reportIn } from "../../node/agent-report.ts";
import { markChanges } from "../../resources/membership/labels-and-taints.ts";
import type { Situation } from "../../state/cluster-state.ts";
import type { Problem } from "../../state/problem.ts";
import { describePool, selfJoinedNodes, type SelfJoinedNode } from "../../state/self-joined.ts";
import { action, inBatches, type PlannedAction, type Stage } from "../action.ts";
import type { Intent } from "./intent.ts";

export interface SelfJoinPlan {
  readonly stages: readonly Stage[];
  readonly problems: readonly Problem[];
  readonly warnings: readonly string[];
}

/** A ConfigMap holds 1 MiB. */
const mostBytes = 1000 * 1024;

/** Publishes each `selfJoin` pool's document, and then gives its nodes their turns. It never removes such a node. */
export function planSelfJoin(situation: Situation, intent: Intent): SelfJoinPlan {
  const { cluster, api, unfounded } = situation;
  if (!intent.addons || !(api ?? unfounded)) return { stages: [], problems: [], warnings: [] };
  const records = api?.pools ?? [];
  const pools = cluster.pools
    .filter(({ selfJoin }) => selfJoin)
    .map((pool) => {
      const [description, record] = [
        describePool(situation, pool, intent),
        records.find(({ name }) => name === pool.name),
      ];
      return { name: pool.name, description, record, isPublished: record?.digest === digestOf(description) };
    });
  const publications = pools
    .filter(({ isPublished }) => !isPublished)
    .map(({ name, record }) => ({
      ...action("publish-pool", undefined, `the pool ${name} ${record ? "has changed" : "is new"}`),
      pool: name,
    }));

  const nodes = selfJoinedNodes(situation);
  const updates = nodes.flatMap((node) => {
    const { record, isPublished } = pools.find(({ name }) => name === node.pool.name) ?? {};
    return updateOf(node, cluster.kubernetes.version, isPublished ? record?.revision : undefined).map((update) => ({
      ...node,
      update,
    }));
  });
  // A machine that its cloud has deleted leaves a Node that is not Ready. It must not hold up the rest, nor enlarge a batch.
  const failed = updates.filter(hasFailed);
  const ready = updates.filter((node) => isReady(node) && !hasFailed(node));
  const inOrder = ready.toSorted((a, b) => Number(isCordoned(b)) - Number(isCordoned(a)));
  const departed = records.filter((record) => !pools.some(({ name }) => name === record.name)).map(({ name }) => name);
  const left = (name: string): string => `the pool ${name} is no longer in the file`;
  const withdrawals = departed.map((pool) => ({
    ...action("withdraw-pool", undefined, `${left(pool)}; its nodes stay`, "remove"),
    pool,
  }));
  return {
    stages: [
      publications,
      // A change that broke a node is tried there again, before it reaches another.
      failed.map(({ update }) => update),
      ...inBatches(
        inOrder.map(({ update }) => update),
        nodes.filter(isReady).length,
      ),
      intent.prune === true ? withdrawals : [],
    ],
    problems: pools
      .filter(({ description }) => Buffer.byteLength(JSON.stringify(description)) > mostBytes)
      .map(({ name }) => ({
        message: `the files and hooks of the pool ${name} are over the limit of 700 KiB for a selfJoin pool`,
      })),
    warnings: [
      ...updates.flatMap((node) =>
        isReady(node) || hasFailed(node)
          ? []
          : `${node.kube.name} is behind its pool, and is passed over since it is not Ready`,
      ),
      ...(intent.prune === true ? [] : departed.map((name) => `${left(name)}; \`keeladm apply --prune\` withdraws it`)),
    ],
  };
}

const isReady = ({ kube }: SelfJoinedNode): boolean => kube.notReady === undefined;
const hasFailed = ({ kube }: SelfJoinedNode): boolean => reportIn(kube.annotations)?.failure !== undefined;
const isCordoned = ({ kube }: SelfJoinedNode): boolean => kube.annotations[cordonAnnotation] !== undefined;

function updateOf(node: SelfJoinedNode, version: string, revision: string | undefined): PlannedAction[] {
  const { kube, pool } = node;
  const report = reportIn(kube.annotations);
  // It is still joining, and has the document that is published now.
  if (!report && revision !== undefined) return [];
  const isBehind = revision === undefined || report?.applied !== revision || report.failure !== undefined;
  const { described, evicts } = markChanges(pool, kube);
  const reasons = [
    ...(kube.version === version
      ? []
      : [`version: ${kube.version} → ${version}; drains the node and restarts its kubelet`]),
    ...(isBehind ? [`it takes up the pool ${pool.name}, and restarts what that changes`] : []),
    ...described,
    ...(isCordoned(node) ? ["an earlier run left it cordoned"] : []),
  ];
  const impact = evicts ? "remove" : isBehind || kube.version !== version ? "restart" : undefined;
  const update = action("update-self-joined", kube, reasons.join("; "), impact);
  return reasons.length > 0 ? [{ ...update, evicts: kube.version !== version }] : [];
}
