import { script } from "../../host/host.ts";
import { exclusively } from "../../host/lock.ts";
import { run } from "../../host/run.ts";
import { awaitHealthy } from "../../node/components.ts";
import { unitsOf } from "../../node/managed-files.ts";
import { apiOf, targetOf, type ActionContext } from "./context.ts";
import { awaitNode } from "./await-ready.ts";

const startScript = `
systemctl enable --quiet "$@"
systemctl restart "$@"`;

export async function startServices(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { node, facts, host } = await targetOf(context);
  // A kubelet registers its Node only when it starts.
  const unregistered = situation.api !== undefined && !node.kube;
  const due = unitsOf(node.role).filter(
    (unit) => !facts.activeUnits.includes(unit) || (unregistered && unit === "kubelet.service"),
  );
  await run(host, exclusively(script(startScript, ...due)));
  await awaitHealthy(host, ["kubelet"], session.signal);
  if (unregistered) await awaitNode(await apiOf(context), node.name, () => undefined, session.signal);
}
