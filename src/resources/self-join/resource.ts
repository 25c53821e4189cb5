import { digestOf } from "../../clients/host/files.ts";
import type { Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { differences } from "../../kubeadm/differences.ts";
import { safeguardedKubelet } from "../../kubeadm/safeguards.ts";
import { reportIn } from "../../node/agent-report.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import type { PoolRecord } from "../../state/inventory.ts";
import { isReady } from "../../state/observed.ts";
import { selfJoinedNodes, type SelfJoinedNode } from "../../state/self-joined.ts";
import { labelChanges, labelsReason } from "../membership/labels-and-taints.ts";
import { containerdDifferences } from "../software/runtime-parts/self-joined.ts";
import { describePool, type DesiredPools } from "./describe-pool.ts";
import type { PoolDescription } from "./pool-document.ts";
import { publishPool, withdrawPool } from "./publish.ts";
import { poolDifferences, readPublished } from "./published.ts";
import { updateSelfJoined } from "./update-node.ts";

/** A ConfigMap holds 1 MiB. */
const mostBytes = 1000 * 1024;

/** Each `selfJoin` pool, with its record if that is of the pool as the file has it. */
function poolsIn(
  state: ClusterState,
  desired: DesiredPools,
): { description: PoolDescription; record: PoolRecord | undefined; isPublished: boolean }[] {
  return state.cluster.pools
    .filter(({ selfJoin }) => selfJoin)
    .map((pool) => {
      const description = describePool(
        state,
        { ...pool, kubelet: safeguardedKubelet(pool.kubelet, state.safeguards) },
        desired,
      );
      const record = state.api?.pools?.find(({ name }) => name === pool.name);
      return { description, record, isPublished: record?.digest === digestOf(description) };
    });
}

/** The document from which a pool's nodes configure themselves. */
export const poolDocuments = (desired: DesiredPools): Resource => ({
  name: "self-join",
  async observe(state, { controlPlane }) {
    const publishedPools = new Map<string, PoolDescription | undefined>();
    for (const { record, isPublished } of poolsIn(state, desired))
      if (record && !isPublished)
        publishedPools.set(record.name, await readPublished(await controlPlane.api(), record.name));
    return { publishedPools };
  },
  diff(state) {
    const pools = poolsIn(state, desired);
    return {
      changes: pools
        .filter(({ isPublished }) => !isPublished)
        .map(({ description, record }) => {
          const { name } = description.pool;
          const reason = `the pool ${name} ${record ? "has changed" : "is new"}`;
          const published = state.publishedPools?.get(name);
          const values = published && poolDifferences(published, description);
          return publishPool(
            undefined,
            { description, poolAgent: desired.poolAgent },
            { subject: name, reason, values },
          );
        }),
      problems: pools
        .filter(({ description }) => Buffer.byteLength(JSON.stringify(description)) > mostBytes)
        .map(({ description: { pool } }) => ({
          message: `the files and hooks of the pool ${pool.name} are over the limit of 700 KiB for a selfJoin pool`,
        })),
    };
  },
});

const hasFailed = ({ kube }: SelfJoinedNode): boolean => reportIn(kube.annotations)?.failure !== undefined;

/** Rolls a pool's document out to its nodes. It never removes such a node. */
export const selfJoined = (desired: DesiredPools): Resource => ({
  name: "self-join",
  diff(state) {
    const revisions = new Map(
      poolsIn(state, desired).map(({ description, record, isPublished }) => [
        description.pool.name,
        isPublished ? record?.revision : undefined,
      ]),
    );
    const updates = selfJoinedNodes(state).flatMap((node) =>
      // A machine that its cloud has deleted leaves a Node that is not Ready. It must not hold up the rest.
      updateOf(node, state, revisions.get(node.pool.name)).map((change) => ({
        change,
        isDue: isReady(node.kube) || hasFailed(node),
      })),
    );
    return {
      changes: updates.flatMap(({ change, isDue }) => (isDue ? change : [])),
      warnings: updates.flatMap(({ change, isDue }) =>
        isDue ? [] : `${change.node} is behind its pool, and is passed over since it is not Ready`,
      ),
    };
  },
});

function updateOf(node: SelfJoinedNode, state: ClusterState, revision: string | undefined): Change[] {
  const [{ kube, pool }, { version }] = [node, state.cluster.kubernetes];
  const report = reportIn(kube.annotations);
  // It is still joining, and has the document that is published now.
  if (!report && revision !== undefined) return [];
  const isBehind =
    revision === undefined || report?.applied !== revision || report.drift !== undefined || hasFailed(node);
  const containerd = isBehind ? containerdDifferences(node, state) : { values: [], drains: false };
  const [labels, drains] = [labelChanges(pool, kube), kube.version !== version || containerd.drains];
  if (!isBehind && !drains && !labels.isDue) return [];
  const rollsOut = isBehind || drains;
  return [
    updateSelfJoined(
      kube,
      { name: kube.name, pool, version, rollsOut },
      {
        reason: rollsOut
          ? [`it takes up the pool ${pool.name}`, report?.drift ?? []].flat().join("; ")
          : labelsReason(labels.values),
        values: [...differences({ version: kube.version }, { version }), ...containerd.values, ...labels.values],
        restarts: rollsOut ? ["what the pool's change concerns"] : [],
        removes: labels.evicts,
        disrupts: ["workloads"],
        drains,
        // A change that broke a node is tried there again, before it reaches another.
        urgent: hasFailed(node),
      },
    ),
  ];
}

export const departedPools = (prune: boolean): Resource => ({
  name: "self-join",
  diff({ api, cluster }) {
    const departed = (api?.pools ?? [])
      .map(({ name }) => name)
      .filter((name) => !cluster.pools.some((pool) => pool.selfJoin && pool.name === name));
    const left = (name: string): string => `the pool ${name} is no longer in the file`;
    if (!prune) return { warnings: departed.map((name) => `${left(name)}; \`keeladm apply --prune\` withdraws it`) };
    return {
      changes: departed.map((name) =>
        withdrawPool(undefined, name, { subject: name, reason: `${left(name)}; its nodes stay`, removes: true }),
      ),
    };
  },
});
