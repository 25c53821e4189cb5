import { stageVersion } from "../../node/programs.ts";
import { targetOf, type ActionContext } from "./context.ts";

export async function stageArtifacts(context: ActionContext): Promise<void> {
  const { node, host } = await targetOf(context);
  await stageVersion(
    host,
    node.role,
    context.situation.cluster.kubernetes.version,
    await context.session.packagedKubernetes(),
  );
}
