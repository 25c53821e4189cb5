import type { NodeSummary } from "../clients/kube/objects.ts";
import { poolLabel } from "../node/agent-report.ts";
import type { Pool } from "../spec/cluster.ts";
import type { ClusterState } from "./cluster-state.ts";

export interface SelfJoinedNode {
  readonly kube: NodeSummary;
  readonly pool: Pool;
}

/** The Nodes that say they are of one of the file's `selfJoin` pools. */
export function selfJoinedNodes({ cluster, api, nodes }: ClusterState): SelfJoinedNode[] {
  const managed = new Set(nodes.map(({ name }) => name));
  return (api?.nodes ?? []).flatMap((kube) => {
    const pool = cluster.pools.find(({ name, selfJoin }) => selfJoin && name === kube.labels[poolLabel]);
    return pool && !managed.has(kube.name) && !kube.controlPlane ? [{ kube, pool }] : [];
  });
}
