import { writeFiles } from "../../clients/host/files.ts";
import { establishedFlags } from "../../kubeadm/node-configuration.ts";
import { recordFile, type Identity } from "../../node/records.ts";
import { stamp } from "../../resources/machine/stamp.ts";
import type { ListedNode, Situation } from "../../state/cluster-state.ts";
import { targetOf, type ActionContext } from "./context.ts";
import { controlPlaneFiles } from "./kubeadm-files.ts";

export function identityOf({ cluster }: Situation, { name, role, state }: ListedNode, uid: string): Identity {
  return {
    clusterUid: uid,
    clusterName: cluster.name,
    nodeName: name,
    role,
    ...(state === "adoptable" && { adopted: true }),
  };
}

/** An adopted node is also recorded with what it runs now, so that only later edits of the file change it. */
export async function stampHost(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { node, host } = await targetOf(context);
  await stamp(host, identityOf(situation, node, situation.uid ?? session.newUid));
  const { state, record } = node;
  if (state !== "adoptable" || !record) return;
  await writeFiles(host, [
    ...(record.controlPlane ? controlPlaneFiles(situation, node, establishedFlags, record.controlPlane) : []),
    recordFile("record", record),
  ]);
}
