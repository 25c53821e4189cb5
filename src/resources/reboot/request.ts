// Which boots a `reboot` is to end. It is kept in the cluster, so that a run which is cut short does not start over.
import { systemPath, type ConfigMap } from "../../clients/kube/objects.ts";
import { inCluster } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";
import { chosenTargets, type Selection, type Target } from "./targets.ts";

interface RebootRequest {
  /** In milliseconds since 1970. */
  readonly time: number;
  /** By the node's name. */
  readonly boots: Readonly<Record<string, string>>;
}

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** The boots that have been asked to end, by the node's name. */
    readonly endingBoots?: ReadonlyMap<string, string>;
  }
}

const [name, key] = ["keeladm-reboot", "record.json"];
export const rebootRequestPath = systemPath(`configmaps/${name}`);

/** Who asks for a reboot after longer than this means a new one, and not the rest of one that was given up. */
const resumableMs = 24 * 3600_000;

const saveRequest = inCluster<RebootRequest>("request-reboots", async (request, { controlPlane }) => {
  const metadata = { name, namespace: "kube-system" };
  await (
    await controlPlane.api()
  ).apply({ apiVersion: "v1", kind: "ConfigMap", metadata, data: { [key]: encodeRecord(request) } });
});

const deleteRequest = inCluster("finish-reboots", async (_, { controlPlane }) =>
  (await controlPlane.api()).delete(rebootRequestPath),
);

const unlisted = (state: ClusterState, selection: Selection): Target[] =>
  chosenTargets(state, selection).filter((target) => target.answers && !state.endingBoots?.has(target.name));

/** `now` is when the run began. */
export const rebootRequest = (selection: Selection, now: number): Resource => ({
  name: "reboot",
  async observe({ api }, { controlPlane }) {
    const text = api && (await (await controlPlane.api()).get<ConfigMap>(rebootRequestPath))?.data?.[key];
    const request = text ? decodeRecord<RebootRequest>(text, `the ConfigMap kube-system/${name}`) : undefined;
    return { endingBoots: new Map(request && now - request.time < resumableMs ? Object.entries(request.boots) : []) };
  },
  diff(state) {
    const added = unlisted(state, selection).map(({ name: node, bootId = "" }) => [node, bootId] as const);
    if (added.length === 0) return {};
    const boots = Object.fromEntries([...(state.endingBoots ?? []), ...added]);
    return {
      changes: [
        saveRequest(undefined, { time: now, boots }, { reason: "a run that is cut short goes on from this list" }),
      ],
    };
  },
});

export const finishedReboots: Resource = {
  name: "reboot",
  diff: () => ({
    changes: [deleteRequest(undefined, undefined, { reason: "every node on the list is back", once: true })],
  }),
};

/** One that is not on the list yet is about to be. */
export const wasRequested = ({ name: node, bootId }: Target, { endingBoots }: ClusterState): string | undefined =>
  (endingBoots?.get(node) ?? bootId) === bootId ? "a reboot was asked for" : undefined;
