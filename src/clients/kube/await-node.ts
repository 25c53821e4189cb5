import { waitUntilClear, type Timeout } from "../../wait.ts";
import type { KubeClient } from "./client.ts";
import { nodePath, summariseNode, type Node, type NodeSummary } from "./objects.ts";

/** Waits until the Node exists and `obstacle` finds nothing wrong with it. */
export async function awaitNode(
  api: KubeClient,
  name: string,
  obstacle: (node: NodeSummary) => string | undefined,
  timeout: Timeout,
): Promise<void> {
  const read = async (): Promise<string | undefined> => {
    const node = await api.get<Node>(nodePath(name));
    return node ? obstacle(summariseNode(node)) : "it has not registered";
  };
  await waitUntilClear(read, { ...timeout, what: `the node ${name}` });
}
