import { nodePath, summariseNode, type Node } from "../../clients/kube/objects.ts";
import { markChanges } from "../../resources/membership/labels-and-taints.ts";
import { awaitNode } from "./await-ready.ts";
import { apiOf, targetOf, type ActionContext } from "./context.ts";

export async function labelNode(context: ActionContext): Promise<void> {
  const [api, { node }] = [await apiOf(context), await targetOf(context)];
  await awaitNode(api, node.name, () => undefined, context.session.timeout);
  await api.update<Node>(
    nodePath(node.name),
    (current) => markChanges(node.pool, summariseNode(current), node.machine.providerID).patch,
  );
}
