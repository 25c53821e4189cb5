import { nodeOf, type ActionContext } from "./context.ts";

export async function startMachine(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  await session.machines.start(nodeOf(context).machine, situation.uid ?? session.newUid);
}
