import { writeFiles } from "../../clients/host/files.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { establishedFlags } from "../../kubeadm/node-configuration.ts";
import { components, manifestPath, type ComponentName } from "../../kubeadm/paths.ts";
import { kubeletFiles, saveBaseline } from "../../node/baseline.ts";
import { controlPlaneFiles, type KubeadmSettings } from "../../node/kubeadm-files.ts";
import { stagedManifestPath, stageManifests } from "../../node/static-pods.ts";
import { hasJoined, reachedNodes } from "../../state/cluster-state.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import { isControlPlane } from "../../state/observed.ts";
import { isSettled } from "../control-plane/edits.ts";

interface Baseline {
  readonly kubeletFiles: readonly string[];
  readonly manifests: readonly ComponentName[];
  readonly kubeadm: KubeadmSettings | undefined;
}

const recordBaseline = onHost<Baseline>("record-baseline", async (host, { kubeletFiles, manifests, kubeadm }) => {
  if (kubeadm && manifests.length > 0) {
    await writeFiles(host, controlPlaneFiles(kubeadm, establishedFlags));
    await stageManifests(host);
  }
  await saveBaseline(host, [...kubeletFiles, ...manifests.map(stagedManifestPath)]);
});

/** A node that was adopted, or made by a keeladm that kept no baseline, gets one. */
export const baselines: Resource = {
  name: "kubelet",
  diff: (state) => ({
    changes: reachedNodes(state).flatMap((node) => {
      const { facts, record } = node;
      const reason = "it keeps no copy of its files yet, by which edits are seen";
      if (!hasJoined(node) || !isSettled(node)) return [];
      if (!facts.record) return recordBaseline.expected(node, { reason });
      const lacking = facts.driftedFiles.flatMap(({ path, baseline }) => (baseline === "" ? path : []));
      const baseline = {
        kubeletFiles: kubeletFiles.filter((path) => lacking.includes(path)),
        manifests: isControlPlane(node) ? components.filter((name) => lacking.includes(manifestPath(name))) : [],
        kubeadm: record?.controlPlane && kubeadmSettingsOf(state, node, record.controlPlane),
      };
      return baseline.kubeletFiles.length + baseline.manifests.length > 0
        ? recordBaseline(node, baseline, { reason })
        : [];
    }),
  }),
};
