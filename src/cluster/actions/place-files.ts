import { awaitHealthy } from "../../node/components.ts";
import { placeFiles } from "../../resources/files/placed-files.ts";
import { hasJoined } from "../../state/cluster-state.ts";
import { wantedFiles } from "../wanted-files.ts";
import { targetOf, type ActionContext } from "./context.ts";

export async function placePoolFiles(context: ActionContext): Promise<void> {
  const { node, facts, host } = await targetOf(context);
  const { restarted } = await placeFiles(host, wantedFiles(context.contents, node));
  if (restarted.length > 0 && hasJoined(node) && facts.activeUnits.includes("kubelet.service"))
    await awaitHealthy(host, ["kubelet"], context.session.timeout);
}
