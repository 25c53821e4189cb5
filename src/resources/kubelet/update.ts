import { writeFiles } from "../../clients/host/files.ts";
import { awaitNode } from "../../clients/kube/await-node.ts";
import type { NodeSummary } from "../../clients/kube/objects.ts";
import { onHost } from "../../engine/change.ts";
import { mergeDiffs, type Diff, type Resource } from "../../engine/resource.ts";
import { differences } from "../../kubeadm/differences.ts";
import { nodeIpOf } from "../../kubeadm/node-configuration.ts";
import { components } from "../../kubeadm/paths.ts";
import { kubeletFiles, saveBaseline } from "../../node/baseline.ts";
import { recordFile, type NodeRecord } from "../../node/records.ts";
import { replaceStaticPods, stagedManifestPath, stagedManifests, stageManifests } from "../../node/static-pods.ts";
import { changeOrUndo, previousManifests } from "../../node/undo.ts";
import { hasJoined, reachedNodes, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { wantedKubelet } from "../../state/node-settings.ts";
import { isControlPlane, isReady } from "../../state/observed.ts";
import { droppedEdits, editsReason } from "../control-plane/edits.ts";
import { unstageVersion } from "../software/programs.ts";
import { hasOtherKubelet, kubeletVersionOf } from "../software/versions.ts";
import { editsBesideVersion, settingsNotInForce } from "./files.ts";
import { restartKubelet, rewriteKubelet, type KubeletChange } from "./rewrite.ts";

interface KubeletUpdate extends KubeletChange {
  readonly name: string;
  /** What it will be recorded with. */
  readonly record: NodeRecord;
  /** Another version of the kubelet gives static pods other ids, and so would kill all four at once, etcd among them. */
  readonly withStaticPods: boolean;
  /** A node that was not Ready before, for want of a CNI say, is not held to it. */
  readonly wasReady: boolean;
}

const updateKubelet = onHost<KubeletUpdate>("update-kubelet", async (host, update, context) => {
  const { name, wanted, withStaticPods, wasReady } = update;
  const { signal, timeout } = context;
  const api = await context.controlPlane.api();
  const restart = (manifests: string): Promise<void> =>
    withStaticPods
      ? replaceStaticPods(host, components, manifests, timeout, () => restartKubelet(host, timeout))
      : restartKubelet(host, timeout);
  const obstacle = ({ version, notReady }: NodeSummary): string | undefined => {
    if (version !== wanted.version) return `its kubelet still reports ${version}`;
    return wasReady ? notReady : undefined;
  };

  await changeOrUndo(host, signal, {
    subject: "kubelet",
    async make() {
      await rewriteKubelet(host, update, context.kubeadm);
      if (withStaticPods) await stageManifests(host);
      await restart(stagedManifests);
      await awaitNode(api, name, obstacle, timeout);
      await saveBaseline(host, [...kubeletFiles, ...(withStaticPods ? components.map(stagedManifestPath) : [])]);
      await writeFiles(host, [recordFile("record", update.record)]);
    },
    revert: () => restart(previousManifests),
  });
  await unstageVersion(host, wanted.version);
});

function updateOf(node: ReachedNode, state: ClusterState): Diff {
  const { name, record, facts } = node;
  if (!hasJoined(node) || !record) return {};
  const wanted = wantedKubelet(state, node);
  const [installs, version] = [hasOtherKubelet(node, wanted.version), kubeletVersionOf(node)];
  const { installed = version } = facts.kubeletVersions;
  const values = [
    ...differences({ ...record.kubelet, version }, wanted),
    ...(version === wanted.version ? differences({ installed }, { installed: wanted.version }) : []),
    ...settingsNotInForce(node),
    ...editsBesideVersion(node),
  ];
  const wasInterrupted = facts.interrupted === "kubelet";
  if (values.length === 0 && !installs && !wasInterrupted) return {};

  const withStaticPods = installs && isControlPlane(node);
  // The other manifests have been written for the new version by then.
  const edits = droppedEdits(withStaticPods ? components : [], node, state);
  const update = {
    name,
    record: { ...record, kubelet: wanted },
    current: record.kubelet,
    wanted,
    installs,
    nodeIp: nodeIpOf(node),
    localHost: facts.localHost,
    withStaticPods,
    wasReady: isReady(node.kube),
  };
  const reason = wasInterrupted ? "an earlier change was cut short" : `its kubelet is not as the file says`;
  const change = updateKubelet(node, update, {
    reason: edits.values.length > 0 ? `${reason}; ${editsReason}` : reason,
    values: [...values, ...edits.values],
    restarts: ["kubelet", ...(withStaticPods ? components : [])],
    disrupts: withStaticPods ? ["workloads", "api", "etcd"] : ["workloads"],
    // Pods run on while a kubelet restarts, so only a new version needs them gone.
    drains: version !== wanted.version,
    undoes: true,
  });
  return { changes: [change], problems: edits.problems };
}

export const kubelets: Resource = {
  name: "kubelet",
  diff: (state) => mergeDiffs(reachedNodes(state).map((node) => updateOf(node, state))),
};
