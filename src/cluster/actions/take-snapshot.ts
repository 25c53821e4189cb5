import { saveSnapshot } from "../../resources/etcd/snapshots.ts";
import { upgradeSnapshotKind } from "../planner/upgrade.ts";
import { targetOf, type ActionContext } from "./context.ts";

export async function takeSnapshot(context: ActionContext): Promise<void> {
  const { node, host } = await targetOf(context);
  context.session.emit({
    type: "note",
    text: `saved etcd as ${await saveSnapshot(host, upgradeSnapshotKind, 2)} on ${node.name}`,
  });
}
