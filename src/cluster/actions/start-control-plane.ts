import { writeFiles } from "../../clients/host/files.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { foundingFlags } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { runKubeadm } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import { kubeletPatchFile } from "../../resources/kubelet/rewrite.ts";
import { runToJoin } from "../../resources/membership/join.ts";
import { hasJoined } from "../../state/cluster-state.ts";
import { targetOf, type ActionContext, type Target } from "./context.ts";
import { controlPlaneFiles, pendingRecordFile, registrationOf } from "./kubeadm-files.ts";

/** These concern the whole cluster, and `configure-cluster` does what is needed of them once. */
const clusterPhases = ["upload-certs", "addon", "show-join-command"];
const phasesAfterEtcd = [
  "control-plane",
  "wait-control-plane",
  "upload-config",
  "mark-control-plane",
  "bootstrap-token",
  "kubelet-finalize",
];

export async function startControlPlane(context: ActionContext): Promise<void> {
  const target = await targetOf(context);
  // Workers join beside `configure-cluster`, so whichever founder finishes first must have granted them their rights.
  const granted = context.situation.controlPlanes.some(hasJoined) ? ["bootstrap-token"] : [];
  const started = (await runsKubeletAsWanted(context, target)) ? ["kubelet-start"] : [];
  const args = await prepareInit(context, target, [...granted, ...started]);
  await runToJoin(target.host, args, context.session.kubeadmOptions(target.node), context.session.signal);
}

/** True after `start-etcd`, unless the file has changed since. */
async function runsKubeletAsWanted({ situation }: ActionContext, { node, facts, host }: Target): Promise<boolean> {
  if (facts.manifests.join() !== "etcd" || !facts.activeUnits.includes("kubelet.service")) return false;
  const { path, content } = pendingRecordFile(situation, node);
  return (await attempt(host, ["cmp", "--silent", path, "-"], { input: content })).status === 0;
}

/** The first half of `kubeadm init`. `start-control-plane` later runs the rest. */
export async function startEtcd(context: ActionContext): Promise<void> {
  const target = await targetOf(context);
  const args = await prepareInit(context, target, phasesAfterEtcd);
  await runKubeadm(target.host, args, context.session.kubeadmOptions(target.node));
}

/** Writes what `kubeadm init` reads, and returns its arguments. */
async function prepareInit(
  { situation }: ActionContext,
  { node, facts, host }: Target,
  leftOut: readonly string[],
): Promise<string[]> {
  const etcdFlags = foundingFlags(situation.founders, situation.uid ?? "");
  await writeFiles(host, [
    ...controlPlaneFiles(situation, node, etcdFlags),
    kubeletPatchFile(registrationOf(situation, node)),
    pendingRecordFile(situation, node),
  ]);
  // kubeadm's checks take what an earlier attempt or a restore has left for another cluster's. Its phases can be repeated.
  const resumed = facts.hasAdminConfig || facts.hasEtcdData;
  if (resumed)
    await run(host, ["rm", "-f", ...["crt", "key"].map((ending) => `${kubeadmPaths.pki}/apiserver.${ending}`)]);
  const skipped = [...(resumed ? ["preflight"] : []), ...leftOut, ...clusterPhases];
  return ["init", `--config=${nodePaths.kubeadmConfig}`, "--skip-token-print", `--skip-phases=${skipped.join(",")}`];
}
