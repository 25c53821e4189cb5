import { writeFiles, type HostFile } from "../../host/files.ts";
import { establishedFlags } from "../../kubeadm/node-configuration.ts";
import { recordFile } from "../../node/records.ts";
import type { ListedNode, Situation } from "../situation.ts";
import { targetOf, type ActionContext } from "./context.ts";
import { controlPlaneFiles } from "./kubeadm-files.ts";

export function stampFile({ cluster }: Situation, { name, role, state }: ListedNode, uid: string): HostFile {
  return recordFile("identity", {
    clusterUid: uid,
    clusterName: cluster.name,
    nodeName: name,
    role,
    ...(state === "adoptable" && { adopted: true }),
  });
}

/** An adopted node is also recorded with what it runs now, so that only later edits of the file change it. */
export async function stampHost(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { node, host } = await targetOf(context);
  const adopted = node.state === "adoptable" ? node.record : undefined;
  await writeFiles(host, [
    stampFile(situation, node, situation.uid ?? session.newUid),
    ...(adopted?.controlPlane ? controlPlaneFiles(situation, node, establishedFlags, adopted.controlPlane) : []),
    ...(adopted ? [recordFile("record", adopted)] : []),
  ]);
}
