import { writeFiles } from "../../clients/host/files.ts";
import { drain, uncordon } from "../../clients/kube/drain.ts";
import type { NodeSummary } from "../../clients/kube/objects.ts";
import { nodeIpOf } from "../../kubeadm/node-configuration.ts";
import { components } from "../../kubeadm/paths.ts";
import { recordFile } from "../../node/records.ts";
import { replaceStaticPods, stagedManifests, stageManifests } from "../../node/static-pods.ts";
import { changeOrUndo, previousManifests } from "../../node/undo.ts";
import { restartKubelet, rewriteKubelet } from "../../resources/kubelet/rewrite.ts";
import { unstageVersion } from "../../resources/software/programs.ts";
import { wantedKubelet } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import { awaitNode } from "./await-ready.ts";
import { apiOf, recordedTargetOf, type ActionContext } from "./context.ts";
import { handOverLead } from "./hand-over-lead.ts";

/** Pods run on while a kubelet restarts, so only a new version needs the node drained. */
export async function updateKubelet(context: ActionContext): Promise<void> {
  const { session, situation, action } = context;
  const { signal, timeout } = session;
  const [api, { node, host, record }] = [await apiOf(context), await recordedTargetOf(context)];
  const wanted = wantedKubelet(situation, node);
  const upgrade = wanted.version !== record.kubelet.version;
  // Another version of the kubelet gives static pods other ids, and so would kill all four at once, etcd among them.
  const withStaticPods = upgrade && isControlPlane(node);
  const restart = async (manifests: string): Promise<void> => {
    if (!withStaticPods) return restartKubelet(host, timeout);
    await handOverLead(context, node);
    await replaceStaticPods(host, components, manifests, timeout, () => restartKubelet(host, timeout));
  };
  // A node that was not Ready before, for want of a CNI say, is not held to it.
  const obstacle = ({ version, notReady }: NodeSummary): string | undefined =>
    version === wanted.version
      ? node.kube?.notReady === undefined
        ? notReady
        : undefined
      : `its kubelet still reports ${version}`;

  if (action.evicts) await drain(api, node.name, context.drain);
  await changeOrUndo(host, signal, {
    subject: "kubelet",
    async make() {
      await rewriteKubelet(
        host,
        { current: record.kubelet, wanted, nodeIp: nodeIpOf(node), localHost: node.facts.localHost },
        session.kubeadmOptions(node),
      );
      if (withStaticPods) await stageManifests(host);
      await restart(stagedManifests);
      await awaitNode(api, node.name, obstacle, timeout);
      await writeFiles(host, [recordFile("record", { ...record, kubelet: wanted })]);
    },
    revert: () => restart(previousManifests),
  });
  await uncordon(api, node.name);
  await unstageVersion(host, wanted.version);
}
