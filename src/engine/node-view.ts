import type { NodeSummary } from "../clients/kube/objects.ts";
import type { Facts } from "../node/facts.ts";
import type { Pool } from "../spec/cluster.ts";
import { hasJoined, type ClusterState } from "../state/cluster-state.ts";
import { isControlPlane, isReady } from "../state/observed.ts";
import { selfJoinedNodes } from "../state/self-joined.ts";

/** What the scheduler knows of a node, whether SSH reaches it or it has joined by itself. */
export interface NodeView {
  readonly name: string;
  readonly isControlPlane: boolean;
  /** `undefined` if it has left the file. */
  readonly pool: Pool | undefined;
  readonly address: string | undefined;
  readonly facts: Facts | undefined;
  readonly kube: NodeSummary | undefined;
  readonly joinedByItself: boolean;
  /** It runs pods now. */
  readonly inService: boolean;
  /** A worker that has joined, and runs no pods. */
  readonly isAilingWorker: boolean;
}

/** By name. */
export type NodeViews = ReadonlyMap<string, NodeView>;

export function nodeViews(state: ClusterState): NodeViews {
  const reached = state.nodes.map((node): NodeView => {
    const { name, pool, address, facts, kube } = node;
    const runsKubelet = facts?.record !== undefined && facts.activeUnits.includes("kubelet.service");
    const inService = runsKubelet && isReady(kube);
    const isAilingWorker = !isControlPlane(node) && pool !== undefined && hasJoined(node) && !inService;
    return {
      name,
      isControlPlane: isControlPlane(node),
      pool,
      address,
      facts,
      kube,
      joinedByItself: false,
      inService,
      isAilingWorker: isAilingWorker && state.api !== undefined,
    };
  });
  const selfJoined = selfJoinedNodes(state).map(({ kube, pool }): NodeView => ({
    name: kube.name,
    isControlPlane: false,
    pool,
    address: kube.address,
    facts: undefined,
    kube,
    joinedByItself: true,
    inService: isReady(kube),
    isAilingWorker: false,
  }));
  return new Map([...reached, ...selfJoined].map((node) => [node.name, node]));
}
