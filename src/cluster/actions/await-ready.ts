import { lastLines, run } from "../../clients/host/run.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { nodePath, summariseNode, type Node, type NodeSummary } from "../../clients/kube/objects.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { explainCrashes, readCrashes } from "../../node/failure-causes.ts";
import { units } from "../../node/paths.ts";
import { TimeoutError, waitUntilClear, type Timeout } from "../../wait.ts";
import { apiOf, targetOf, type ActionContext } from "./context.ts";

/** Waits until the Node exists and `obstacle` finds nothing wrong with it. */
export async function awaitNode(
  api: KubeClient,
  name: string,
  obstacle: (node: NodeSummary) => string | undefined,
  timeout: Timeout,
): Promise<void> {
  const look = async (): Promise<string | undefined> => {
    const node = await api.get<Node>(nodePath(name));
    return node ? obstacle(summariseNode(node)) : "it has not registered";
  };
  await waitUntilClear(look, { ...timeout, what: `the node ${name}` });
}

export async function awaitReady(context: ActionContext): Promise<void> {
  const { node, host } = await targetOf(context);
  try {
    await awaitNode(await apiOf(context), node.name, ({ notReady }) => notReady, context.session.timeout);
  } catch (error) {
    if (!(error instanceof TimeoutError)) throw error;
    const agentLog = await run(host, [
      "journalctl",
      "--unit",
      units.agent,
      "--lines",
      "3",
      "--output",
      "cat",
      "--no-pager",
    ]);
    throw new KeeladmError(
      [messageOf(error), ...explainCrashes(await readCrashes(host)), "the agent says:", ...lastLines(agentLog, 3)].join(
        "\n",
      ),
    );
  }
}
