import { basename } from "node:path";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { nodePaths } from "../../node/paths.ts";
import { pairsIn, type Probe } from "../../node/probes.ts";
import { hasJoined } from "../../state/cluster-state.ts";
import { memberOf } from "../../state/observed.ts";
import { saveSnapshot } from "./snapshots.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    readonly snapshots: readonly { readonly name: string; readonly time: number }[];
  }
}

export const snapshotsProbe: Probe = {
  commands: { snapshots: `[[ -d ${nodePaths.snapshots} ]] && stat -c '%Y %n' ${nodePaths.snapshots}/*.db` },
  parse: (text) => ({
    snapshots: pairsIn(text("snapshots"), /^(\d+) (.*)$/gm).map(([seconds, path]) => ({
      name: basename(path),
      time: Number(seconds) * 1000,
    })),
  }),
};

const kind = "before-upgrade";
/** An older snapshot is from an attempt that was given up. */
const freshMs = 15 * 60_000;

const takeSnapshot = onHost<string>("take-snapshot", async (host, node, { emit }) =>
  emit({ type: "note", text: `saved etcd as ${await saveSnapshot(host, kind, 2)} on ${node}` }),
);

/** Nothing restarts for a new version until there is a way back. */
export const upgradeSnapshot: Resource = {
  name: "etcd",
  diff({ controlPlanes, configuration, api, etcd }) {
    const members = controlPlanes.filter(hasJoined);
    const isUntouched = members.every(
      ({ record, facts }) =>
        record?.controlPlane?.kubernetesVersion !== configuration.kubernetesVersion && !facts?.interrupted,
    );
    const isSaved = members.some(({ facts }) =>
      facts?.snapshots.some(({ name, time }) => name.startsWith(kind) && facts.time - time < freshMs),
    );
    const keeper =
      members.find(({ name }) => name === api?.via) ?? members.find((node) => memberOf(node, etcd)?.healthy);
    return keeper && isUntouched && !isSaved
      ? { changes: [takeSnapshot(keeper, keeper.name, { reason: "an upgrade follows" })] }
      : {};
  },
};
