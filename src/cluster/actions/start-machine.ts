import { nodeOf, type ActionContext } from "./context.ts";

export async function startMachine(context: ActionContext): Promise<void> {
  await context.session.machines.start(nodeOf(context).machine);
}
