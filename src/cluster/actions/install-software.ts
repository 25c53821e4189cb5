import { partOf, streamOf } from "../../artifacts/bundle-file.ts";
import * as software from "../../node/software.ts";
import { bundleFor, softwareWish } from "../planner/software.ts";
import { imageNeedsOf, targetOf, type ActionContext } from "./context.ts";

export async function installSoftware(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { node, facts, host } = await targetOf(context);
  const bundle = bundleFor(situation, facts);
  const part = bundle && partOf(bundle, "os-packages", facts.os.name);
  await software.installSoftware(host, facts, softwareWish(node, situation), {
    ...imageNeedsOf(context, node),
    bundled: part && streamOf(bundle, part),
    environment: await session.supply.environment(),
  });
}
