import { saveEntry } from "../../state/inventory.ts";
import { entryFor } from "../safety/inventory.ts";
import { apiOf, targetOf, type ActionContext } from "./context.ts";

export async function recordNode(context: ActionContext): Promise<void> {
  await saveEntry(await apiOf(context), entryFor((await targetOf(context)).node));
}
