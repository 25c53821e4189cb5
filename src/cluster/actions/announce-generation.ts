import { readTextFile, writeFiles } from "../../clients/host/files.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { signNotice } from "../../node/generation.ts";
import { nodePaths } from "../../node/paths.ts";
import { saveNotice } from "../../state/inventory.ts";
import { encodeRecord } from "../../stored.ts";
import { apiOf, keyHolder, targetOf, type ActionContext } from "./context.ts";

export async function announceGeneration(context: ActionContext): Promise<void> {
  const { session, situation, action } = context;
  const key = await readTextFile(await session.host(keyHolder(situation)), `${kubeadmPaths.pki}/sa.key`);
  const notice = signNotice(situation.generation, key);
  if (action.node === undefined) return saveNotice(await apiOf(context), notice);
  await writeFiles((await targetOf(context)).host, [{ path: nodePaths.generation, content: encodeRecord(notice) }]);
}
