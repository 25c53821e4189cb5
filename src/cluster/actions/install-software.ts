import * as software from "../../resources/software/install.ts";
import { softwareWish } from "../planner/software.ts";
import { imageNeedsOf, targetOf, type ActionContext } from "./context.ts";

export async function installSoftware(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { node, facts, host } = await targetOf(context);
  await software.installSoftware(host, facts, softwareWish(node, situation), {
    ...imageNeedsOf(context, node),
    bundled: await session.supply.osPackages(situation, node),
    environment: await session.supply.environment(),
    warn: (text) => session.emit({ type: "warning", text: `${node.name}: ${text}` }),
  });
}
