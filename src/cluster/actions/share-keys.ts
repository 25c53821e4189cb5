import { writeFiles } from "../../clients/host/files.ts";
import { recordFile } from "../../node/records.ts";
import { targetOf, type ActionContext } from "./context.ts";
import { readSharedKeys } from "./kubeadm-files.ts";

export async function shareKeys(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { host } = await targetOf(context);
  await writeFiles(host, [
    ...(await readSharedKeys(session, situation)),
    recordFile("founding", { founders: situation.founders, etcdGeneration: situation.generation }),
  ]);
}
