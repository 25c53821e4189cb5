import { script } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { awaitHealthy } from "../../node/components.ts";
import { stoppedUnits } from "../planner/repair.ts";
import { awaitNode } from "./await-ready.ts";
import { apiOf, targetOf, type ActionContext } from "./context.ts";

const startScript = `
systemctl enable --quiet "$@"
systemctl restart "$@"`;

export async function startServices(context: ActionContext): Promise<void> {
  const { timeout } = context.session;
  const { node, host } = await targetOf(context);
  const stopped = stoppedUnits(node, context.situation);
  // With nothing stopped, it is the Node that is missing, and a kubelet registers only when it starts.
  await run(host, exclusively(script(startScript, ...(stopped.length > 0 ? stopped : ["kubelet.service"]))));
  await awaitHealthy(host, ["kubelet"], timeout);
  if (stopped.length === 0) await awaitNode(await apiOf(context), node.name, () => undefined, timeout);
}
