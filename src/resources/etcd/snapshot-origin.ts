import type { ClusterState, KnownNode } from "../../state/cluster-state.ts";
import type { SnapshotOrigin } from "./snapshot-keys.ts";

/** For a snapshot that a run takes on `node`. */
export const originOf = ({ etcd = [], controlPlanes }: ClusterState, { record }: KnownNode): SnapshotOrigin => ({
  members: etcd,
  record,
  hasPlainSecrets: controlPlanes.some(({ facts }) => facts?.encryptionStep),
});
