import { runKubeadmToJoin, stopKubeadm } from "../../node/kubeadm-run.ts";
import { watchingForCrashes } from "../../node/watch-for-crashes.ts";
import type { ActionContext, Target } from "./context.ts";

/** Runs `kubeadm init` or `join`, and gives up as soon as what it waits for is seen to be crashing. */
export async function runToJoin(
  { session }: ActionContext,
  { node, host }: Target,
  args: readonly string[],
): Promise<void> {
  try {
    await watchingForCrashes(host, session.signal, () => runKubeadmToJoin(host, args, session.kubeadmOptions(node)));
  } catch (error) {
    await stopKubeadm(host).catch(() => {});
    throw error;
  }
}
