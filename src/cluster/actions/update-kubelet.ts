import { nodePrograms } from "../../artifacts/source.ts";
import { readTextFile, writeFiles } from "../../host/files.ts";
import { exclusively } from "../../host/lock.ts";
import { run } from "../../host/run.ts";
import { drain, uncordon } from "../../kube/drain.ts";
import type { NodeSummary } from "../../kube/objects.ts";
import { nodeIpOf, replaceKubeletFlags } from "../../kubeadm/node-configuration.ts";
import { components, kubeadmPaths } from "../../kubeadm/paths.ts";
import { awaitHealthy } from "../../node/components.ts";
import { runKubeadm } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import { installPrograms, unstageVersion } from "../../node/programs.ts";
import { recordFile, type KubeletSettings, type NodeRecord } from "../../node/records.ts";
import { replaceStaticPods, stagedManifests, stageManifests } from "../../node/static-pods.ts";
import { changeOrUndo, previousKubeletFlags, previousManifests } from "../../node/undo.ts";
import type { Flags } from "../../spec/cluster.ts";
import { isControlPlane } from "../observed.ts";
import { wantedKubelet, type ListedNode } from "../situation.ts";
import { awaitNode } from "./await-ready.ts";
import { apiOf, recordedTargetOf, type ActionContext } from "./context.ts";
import { handOverLead } from "./hand-over-lead.ts";
import { kubeletPatchFile } from "./kubeadm-files.ts";

/** Pods run on while a kubelet restarts, so only a new version needs the node drained. */
export async function updateKubelet(context: ActionContext): Promise<void> {
  const { session, situation, drainSeconds } = context;
  const { signal } = session;
  const [api, { node, host, record }] = [await apiOf(context), await recordedTargetOf(context)];
  const wanted = wantedKubelet(situation, node);
  const upgrade = wanted.version !== record.kubelet.version;
  const restartKubelet = async (): Promise<void> => {
    await run(host, exclusively(["systemctl", "restart", "kubelet"]));
    await awaitHealthy(host, ["kubelet"], signal);
  };
  // Another version of the kubelet gives static pods other ids, and so would kill all four at once, etcd among them.
  const withStaticPods = upgrade && isControlPlane(node);
  const restart = async (manifests: string): Promise<void> => {
    if (!withStaticPods) return restartKubelet();
    await handOverLead(context, node);
    await replaceStaticPods(host, components, manifests, signal, restartKubelet);
  };
  // A node that was not Ready before, for want of a CNI say, is not held to it.
  const obstacle = ({ version, notReady }: NodeSummary): string | undefined =>
    version === wanted.version
      ? node.kube?.notReady === undefined
        ? notReady
        : undefined
      : `its kubelet still reports ${version}`;

  // With no other node to go to, a pod would only be stopped, and a disruption budget would never let it.
  if (upgrade && (situation.api?.nodes.length ?? 0) > 1) await drain(api, node.name, { seconds: drainSeconds, signal });
  await changeOrUndo(host, signal, {
    subject: "kubelet",
    async make() {
      if (upgrade) await installPrograms(host, wanted.version, nodePrograms);
      const flags = replaceKubeletFlags(
        await readTextFile(host, previousKubeletFlags),
        record.kubelet.extraArgs,
        flagsOf(node, record, wanted),
      );
      await writeFiles(host, [
        kubeletPatchFile(node),
        { path: kubeadmPaths.kubeletFlags, content: flags, mode: 0o644 },
      ]);
      await runKubeadm(
        host,
        ["upgrade", "node", "--skip-phases=preflight,control-plane,addon", `--patches=${nodePaths.patches}`],
        session.kubeadmOptions(node),
      );
      if (withStaticPods) await stageManifests(host);
      await restart(stagedManifests);
      await awaitNode(api, node.name, obstacle, signal);
      await writeFiles(host, [recordFile("record", { ...record, kubelet: wanted })]);
    },
    revert: () => restart(previousManifests),
  });
  await uncordon(api, node.name);
  await unstageVersion(host, wanted.version);
}

/** Where a pool has stopped overriding the node's address, the usual one comes back. */
function flagsOf(node: ListedNode, { kubelet }: NodeRecord, wanted: KubeletSettings): Flags {
  return { ...("node-ip" in kubelet.extraArgs && { "node-ip": nodeIpOf(node) }), ...wanted.extraArgs };
}
