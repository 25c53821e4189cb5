import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { hasJoined } from "../../state/cluster-state.ts";
import { memberOf } from "../../state/observed.ts";
import type { SnapshotOrigin } from "./snapshot-keys.ts";
import { originOf } from "./snapshot-origin.ts";
import { takeSnapshot } from "./snapshot-taking.ts";

const kind = "before-upgrade";
/** An older snapshot is from an attempt that was given up. One from before the node's last change is from the last upgrade. */
const freshMs = 15 * 60_000;

const saveEtcd = onHost<{ node: string; origin: SnapshotOrigin }>(
  "take-snapshot",
  async (host, { node, origin }, { emit }) => {
    const { path } = await takeSnapshot(host, { ...origin, kind, keep: 2 });
    emit({ type: "note", text: `saved etcd as ${path} on ${node}` });
  },
);

/** Nothing restarts for a new version until there is a way back. */
export const upgradeSnapshot: Resource = {
  name: "etcd",
  diff(state) {
    const { controlPlanes, configuration, api, etcd } = state;
    const members = controlPlanes.filter(hasJoined);
    const isUntouched = members.every(
      ({ record, facts }) =>
        record?.controlPlane?.kubernetesVersion !== configuration.kubernetesVersion && !facts?.interrupted,
    );
    const isSaved = members.some(({ facts }) =>
      facts?.snapshots.some(
        ({ name, time }) => name.startsWith(kind) && facts.time - time < freshMs && time >= (facts.recordedAt ?? 0),
      ),
    );
    const keeper =
      members.find(({ name }) => name === api?.via) ?? members.find((node) => memberOf(node, etcd)?.healthy);
    if (!keeper || !isUntouched || isSaved) return {};
    const input = { node: keeper.name, origin: originOf(state, keeper) };
    return { changes: [saveEtcd(keeper, input, { reason: "an upgrade follows" })] };
  },
};
