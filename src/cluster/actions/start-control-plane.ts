import { writeFiles } from "../../host/files.ts";
import { run } from "../../host/run.ts";
import { foundingFlags } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { targetOf, type ActionContext } from "./context.ts";
import { controlPlaneFiles, kubeletPatchFile, pendingRecordFile } from "./kubeadm-files.ts";
import { runToJoin } from "./run-to-join.ts";

/** These concern the whole cluster, and `configure-cluster` does what is needed of them once. */
const skippedPhases = ["upload-certs", "bootstrap-token", "addon", "show-join-command"];

export async function startControlPlane(context: ActionContext): Promise<void> {
  const { situation } = context;
  const target = await targetOf(context);
  const { node, facts, host } = target;
  const etcdFlags = foundingFlags(situation.founders, situation.uid ?? "");
  await writeFiles(host, [
    ...controlPlaneFiles(situation, node, etcdFlags),
    kubeletPatchFile(node),
    pendingRecordFile(situation, node),
  ]);
  // kubeadm's checks take what an earlier attempt or a restore has left for another cluster's. Its phases can be repeated.
  const resumed = facts.hasAdminConfig || facts.hasEtcdData;
  if (resumed)
    await run(host, ["rm", "-f", ...["crt", "key"].map((ending) => `${kubeadmPaths.pki}/apiserver.${ending}`)]);
  const skipped = [...(resumed ? ["preflight"] : []), ...skippedPhases];
  await runToJoin(context, target, [
    "init",
    `--config=${nodePaths.kubeadmConfig}`,
    `--skip-phases=${skipped.join(",")}`,
  ]);
}
