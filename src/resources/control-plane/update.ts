import { hasQuorum } from "../../clients/etcd/quorum.ts";
import { writeFiles } from "../../clients/host/files.ts";
import { impactOf, onHost } from "../../engine/change.ts";
import { silentControlPlaneProblems } from "../../engine/quorum.ts";
import { mergeDiffs, type Diff, type Resource } from "../../engine/resource.ts";
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { affectedComponents, changesCertificateNames, differences } from "../../kubeadm/differences.ts";
import { establishedFlags } from "../../kubeadm/node-configuration.ts";
import { components, type ComponentName } from "../../kubeadm/paths.ts";
import { saveBaseline } from "../../node/baseline.ts";
import { awaitHealthy } from "../../node/components.ts";
import { controlPlaneFiles, type KubeadmSettings } from "../../node/kubeadm-files.ts";
import { recordFile, type NodeRecord } from "../../node/records.ts";
import {
  differingComponents,
  replaceStaticPods,
  stagedManifestPath,
  stagedManifests,
  stageManifests,
} from "../../node/static-pods.ts";
import { changeOrUndo, previousManifests } from "../../node/undo.ts";
import {
  hasJoined,
  reachedNodes,
  type ClusterState,
  type ListedNode,
  type ReachedNode,
} from "../../state/cluster-state.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import { isControlPlane } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { reissueServingCertificates } from "../pki/renew-certificates.ts";
import { awaitsKubelets } from "../pki/serving-certificates.ts";
import { provideImages } from "../runtime/images.ts";
import { installPrograms } from "../software/programs.ts";
import { imageNeedsOf, imageRequestOf, type ImageRequest } from "../software/supply.ts";
import { isUpgrading } from "./cluster-settings.ts";
import { droppedEdits, editsOf, editsReason, hasDrifted, keptEditWarnings } from "./edits.ts";

interface Update {
  readonly kubeadm: KubeadmSettings;
  /** What it will be recorded with. */
  readonly record: NodeRecord;
  /** The manifests that are swapped in, if they differ. */
  readonly candidates: readonly ComponentName[];
  readonly installs: string | undefined;
  readonly images: ImageRequest;
  readonly renamesCertificates: boolean;
}

/** A new flag and a new version are the same work: kubeadm writes the manifests, and those that differ are swapped in. */
const updateControlPlane = onHost<Update>("update-control-plane", (host, update, { signal, timeout, supply }) => {
  const { candidates, installs } = update;
  const swapIn = async (folder: string, among: readonly ComponentName[]): Promise<void> => {
    await replaceStaticPods(host, await differingComponents(host, folder, among), folder, timeout);
    await awaitHealthy(host, components, timeout);
  };
  return changeOrUndo(host, signal, {
    subject: "control-plane",
    async make() {
      await writeFiles(host, controlPlaneFiles(update.kubeadm, establishedFlags));
      if (installs !== undefined) await installPrograms(host, installs, ["kubeadm", "kubectl"]);
      if (candidates.length > 0) await provideImages(host, imageNeedsOf(update.images, supply));
      if (update.renamesCertificates) await reissueServingCertificates(host);
      await stageManifests(host);
      await swapIn(stagedManifests, candidates);
      await saveBaseline(host, candidates.map(stagedManifestPath));
      await writeFiles(host, [recordFile("record", update.record)]);
    },
    revert: () => swapIn(previousManifests, components),
  });
});

const missingManifests = ({ facts }: ListedNode): ComponentName[] =>
  components.filter((name) => !facts?.manifests.includes(name));

const wasInterrupted = ({ facts }: ListedNode): boolean =>
  facts?.interrupted === "control-plane" || facts?.interrupted === "recovery";

/** A control plane that a killed run, or a hand, left without all of its static pods. */
export const needsRepair = (node: ListedNode): boolean => wasInterrupted(node) || missingManifests(node).length > 0;

/** `isDown` says that the API does not answer, for which an edit may be the cause. */
function updateOf(node: ReachedNode, state: ClusterState, isDown: boolean): Diff {
  const [{ configuration, etcd = [] }, { record }] = [state, node];
  const drifted = components.filter((name) => hasDrifted(name, node, state));
  const [repairs, changes] = [needsRepair(node), differences(record?.controlPlane ?? configuration, configuration)];
  const urgent = repairs || (isDown && drifted.length > 0);
  if (!record || (!urgent && (isDown || changes.length + drifted.length === 0))) return {};

  const version = versionOf(configuration);
  const candidates = repairs
    ? components
    : components.filter((name) => [...affectedComponents(changes), ...drifted].includes(name));
  const edits = droppedEdits(candidates, node, state);
  const edited = candidates.filter((name) => editsOf(name, node, state).length > 0);
  const certain = [...affectedComponents(changes), ...edited, ...missingManifests(node)];
  // A repair renews every manifest that differs. Any may, during an upgrade, or after a change that was cut short and then
  // taken out of the file.
  const isUnsure = repairs && (record.kubelet.version !== version || (wasInterrupted(node) && changes.length === 0));
  const stopsEtcd = isUnsure || certain.includes("etcd");
  const restarts = components.filter(
    (name) => isUnsure || certain.includes(name) || (name === "kube-apiserver" && stopsEtcd),
  );

  const reasons = [
    ...(wasInterrupted(node)
      ? ["an earlier change was cut short"]
      : repairs
        ? [`missing: ${missingManifests(node).join(", ")}`]
        : []),
    ...(changes.length > 0
      ? [`its settings have changed${restarts.length > 0 ? "" : ", which restarts nothing"}`]
      : []),
    ...(edits.values.length > 0 || drifted.length > 0 ? [editsReason] : []),
  ];
  const update = {
    kubeadm: kubeadmSettingsOf(state, node),
    record: { ...record, controlPlane: configuration },
    candidates,
    installs: versionOf(record.controlPlane ?? configuration) === version ? undefined : version,
    images: imageRequestOf(state, node),
    renamesCertificates: changes.some(changesCertificateNames),
  };
  // With no quorum nothing serves, and none of them can become healthy without the others.
  const isServing = restarts.length > 0 && !(isDown && !hasQuorum(etcd));
  const change = updateControlPlane(node, update, {
    reason: reasons.join("; "),
    values: [...changes, ...edits.values],
    restarts,
    disrupts: isServing ? ["api", ...(stopsEtcd ? (["etcd"] as const) : [])] : undefined,
    urgent,
    etcd: urgent ? "revives" : undefined,
  });
  return { changes: [change], problems: edits.problems };
}

function updatesOf(state: ClusterState, isDown: boolean): Required<Pick<Diff, "changes" | "problems">> {
  const diffs = reachedNodes(state)
    .filter((node) => isControlPlane(node) && hasJoined(node))
    .map((node) => updateOf(node, state, isDown));
  return mergeDiffs(diffs);
}

/** With no API, the control planes that may be the cause are repaired, and no others are changed. */
export const brokenControlPlanes: Resource = {
  name: "control-plane",
  diff: (state) => (state.api ? {} : updatesOf(state, true)),
};

/** They go before the kubelets, which may not get ahead of them, unless they are about to check the kubelets' certificates. */
export const controlPlanes = (order: "before kubelets" | "after kubelets"): Resource => ({
  name: "control-plane",
  diff(state) {
    const isLate = awaitsKubelets(state) && !state.controlPlanes.filter(hasJoined).some(needsRepair);
    if (isLate !== (order === "after kubelets")) return {};
    const { changes, problems } = updatesOf(state, false);
    // A silent control plane may have missed its update, and no kubelet may get ahead of its API server.
    const isLeftOut = isUpgrading(state) && !changes.some(impactOf);
    return {
      changes,
      problems: [
        ...problems,
        ...(isLeftOut ? silentControlPlaneProblems(state) : []),
        ...(isLate && isUpgrading(state) ? [upgradeBesideVerifying] : []),
      ],
      warnings: state.controlPlanes.filter(hasJoined).flatMap((node) => keptEditWarnings(node, state)),
    };
  },
});

const upgradeBesideVerifying: Problem = {
  message: "verifyKubelets changes the kubelets first, and an upgrade the control planes",
  hint: "Apply one, and then the other.",
  unsafe: true,
};
