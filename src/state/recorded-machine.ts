import type { ClusterState, KnownNode } from "./cluster-state.ts";
import { followsOlderCluster } from "./generations.ts";

/** Rule 4: only a machine that is the one on record is reset. Its address may since have passed to another. */
export function isRecordedMachine({ name, facts, entry }: KnownNode, uid: string | undefined): boolean {
  const identity = facts?.identity;
  return (
    identity !== undefined &&
    identity.clusterUid === uid &&
    identity.nodeName === name &&
    facts?.machineId === entry?.machineId
  );
}

/** Whether the host of a node that has left the file may be wiped. */
export const mayReset = (node: KnownNode, state: ClusterState): boolean =>
  isRecordedMachine(node, state.uid) && !followsOlderCluster(node, state);
