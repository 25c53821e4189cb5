import { runAgent } from "../../agent/run.ts";
import type { Invocation } from "../invocation.ts";
import { say } from "../output.ts";

export async function agentRun({ signal }: Pick<Invocation, "signal">): Promise<void> {
  await runAgent(signal, say).catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
}
