import * as os from "../../resources/os/configure.ts";
import { osChangesIn } from "../wanted-os.ts";
import { targetOf, type ActionContext } from "./context.ts";

export async function configureOs(context: ActionContext): Promise<void> {
  const { node, facts, host } = await targetOf(context);
  await os.configureOs(host, facts, osChangesIn(context.situation)(node, facts));
}
