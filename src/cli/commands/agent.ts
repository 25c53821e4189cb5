import { bootstrapKubelet, type BootstrapResult } from "../../agent/bootstrap.ts";
import { runAgent } from "../../agent/run.ts";
import type { Invocation } from "../invocation.ts";
import { printResult, say } from "../output.ts";

export async function agentRun({ signal }: Pick<Invocation, "signal">): Promise<void> {
  await runAgent(signal, say).catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
}

const outcomes: Record<BootstrapResult["outcome"], string> = {
  written: "Wrote the kubelet's bootstrap kubeconfig to",
  "no-token": "Nothing to do: there is no bootstrap token at",
  "has-kubeconfig": "Nothing to do: the kubelet already has its kubeconfig at",
  "has-certificate": "Nothing to do: the kubelet already has its client certificate at",
};

export async function agentBootstrap({ root, output }: Invocation & { readonly root: string }): Promise<void> {
  const result = await bootstrapKubelet(root);
  say(`${outcomes[result.outcome]} ${result.path}`);
  if (output === "json") printResult(output, result, String);
}
