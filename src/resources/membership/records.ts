// What the API holds of each node: its entry in the inventory, and its Node's labels and taints.
import { awaitNode } from "../../clients/kube/await-node.ts";
import { nodePath, summariseNode, type Node } from "../../clients/kube/objects.ts";
import { inCluster } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { Resource } from "../../engine/resource.ts";
import { differences } from "../../kubeadm/differences.ts";
import type { Pool } from "../../spec/cluster.ts";
import { poolFor } from "../../spec/resolve.ts";
import { hasJoined, mustJoin, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { foundersAmong } from "../../state/founders.ts";
import { saveEntry, type InventoryEntry } from "../../state/inventory.ts";
import { labelChanges, labelsReason } from "./labels-and-taints.ts";
import { entryFor } from "./rules.ts";

const recordNode = inCluster<InventoryEntry>("record-node", async (entry, { controlPlane }) =>
  saveEntry(await controlPlane.api(), entry),
);

const settledNodes = (state: ClusterState): ListedNode[] => [
  ...state.listed.filter(hasJoined),
  ...foundersAmong(state),
];

export const inventoryEntries: Resource = {
  name: "node",
  diff: (state) => ({
    changes: settledNodes(state).flatMap((node) => {
      const entry = entryFor(node);
      if (!node.entry) return recordNode(node, entry, { reason: "it is not in the inventory" });
      const values = differences(node.entry, entry);
      return values.length > 0
        ? recordNode(node, entry, { reason: "its entry in the inventory is out of date", values })
        : [];
    }),
  }),
};

/** Removing a founder's etcd member, or clearing its host, takes away the only other sign that its Node is keeladm's. */
export const entriesBeforeRejoining: Resource = {
  name: "node",
  diff: ({ listed }) => ({
    changes: listed
      .filter((node) => mustJoin(node) && node.kube && !node.entry)
      .map((node) => recordNode(node, entryFor(node), { reason: "it is not in the inventory" })),
  }),
};

export interface Labelling {
  readonly name: string;
  readonly pool: Pick<Pool, "role" | "labels" | "taints">;
  readonly providerID?: string | undefined;
}

export const labellingOf = ({ name, pool, machine }: ListedNode): Labelling => ({
  name,
  pool: poolFor(pool, machine),
  providerID: machine.providerID,
});

export async function setLabelsAndTaints(
  { name, pool, providerID }: Labelling,
  { controlPlane, timeout }: ChangeContext,
): Promise<void> {
  const api = await controlPlane.api();
  await awaitNode(api, name, () => undefined, timeout);
  await api.update<Node>(nodePath(name), (current) => labelChanges(pool, summariseNode(current), providerID).patch());
}

const labelNode = inCluster<Labelling>("label-node", setLabelsAndTaints);

const unlabelled = { labels: {}, annotations: {}, taints: [] };

export const labelsAndTaints: Resource = {
  name: "node",
  diff: (state) => ({
    changes: settledNodes(state).flatMap((node) => {
      const labelling = labellingOf(node);
      const { isDue, values, evicts } = labelChanges(labelling.pool, node.kube ?? unlabelled, labelling.providerID);
      const removes = evicts && node.kube !== undefined && hasJoined(node);
      return isDue ? labelNode(node, labelling, { reason: labelsReason(values), values, removes }) : [];
    }),
  }),
};
