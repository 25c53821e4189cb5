// The kubelet's configuration and flags, where they are not as kubeadm wrote them.
import { script } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { onHost, type Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { describeDifference, differences, goSeconds, type Difference } from "../../kubeadm/differences.ts";
import { kubeletArgumentsIn } from "../../kubeadm/kubelet-flags.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { parseLeniently } from "../../kubeadm/static-pod.ts";
import { kubeletFiles, type DriftedFile } from "../../node/baseline.ts";
import { nodePaths } from "../../node/paths.ts";
import { changeOrUndo } from "../../node/undo.ts";
import { isMember, reachedNodes, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { hasOtherKubelet } from "../software/versions.ts";
import { restartKubelet } from "./rewrite.ts";

const restoreScript = `
for path; do cp --remove-destination -- "${nodePaths.baseline}/\${path##*/}" "$path"; done`;

const restoreKubelet = onHost<{ paths: readonly string[]; restarts: boolean }>(
  "restore-kubelet",
  async (host, { paths, restarts }, { signal, timeout }) => {
    const restore = async (): Promise<void> => {
      await run(host, exclusively(script(restoreScript, ...paths)));
    };
    if (!restarts) return restore();
    await changeOrUndo(host, signal, {
      subject: "kubelet",
      make: () => restore().then(() => restartKubelet(host, timeout)),
      revert: () => restartKubelet(host, timeout),
    });
  },
);

/** A file's settings, with its flags by their names. */
function settingsIn(path: string, text: string): object {
  if (path === kubeadmPaths.kubeletConfig) return { configuration: parseLeniently(text) };
  return { extraArgs: kubeletArgumentsIn(text) };
}

const driftedKubeletFiles = ({ facts, pool }: ReachedNode): DriftedFile[] =>
  facts.driftedFiles.filter(
    ({ path }) => kubeletFiles.includes(path) && !pool.files.some((file) => file.path === path),
  );

/** `kubeadm upgrade` changes these files by itself. The kubelet's own upgrade then writes them anew. */
function isUpgradeUnderWay(node: ReachedNode, { api }: ClusterState): boolean {
  const recorded = node.record?.kubelet.version ?? "";
  return (
    hasOtherKubelet(node, recorded) || (api?.record !== undefined && versionOf(api.record.configuration) !== recorded)
  );
}

const editsIn = (files: readonly DriftedFile[]): Difference[] =>
  files.flatMap(({ path, content, baseline }) => differences(settingsIn(path, content), settingsIn(path, baseline)));

/** Those that go when a kubelet is put right whose version was changed by hand. */
export function editsBesideVersion(node: ReachedNode): Difference[] {
  if (node.facts.interrupted || !hasOtherKubelet(node, node.record?.kubelet.version ?? "")) return [];
  return editsIn(driftedKubeletFiles(node).filter(({ content, baseline }) => content !== "" && baseline !== ""));
}

function repairOf(node: ReachedNode, state: ClusterState): Change[] {
  const { facts } = node;
  if (!isMember(node) || facts.interrupted) return [];
  const drifted = driftedKubeletFiles(node).filter(({ baseline }) => baseline !== "");
  const lost = drifted.filter(({ content }) => content === "").map(({ path }) => path);
  const edited = isUpgradeUnderWay(node, state) ? [] : drifted.filter(({ content }) => content !== "");
  const edits = editsIn(edited);
  // A unit of the user's may not read the flags' file at all.
  const unread =
    drifted.length === 0 && kubeadmPaths.kubeletFlags in facts.kubeletUnit.flags ? facts.unreadKubeletFlags : [];
  const reasons = [
    ...(lost.length > 0 ? [`it has lost ${lost.join(", ")}`] : []),
    ...(edits.length > 0
      ? [`its kubelet's files were edited by hand, and the old ones are kept in ${nodePaths.replaced}`]
      : []),
    ...(unread.length > 0 ? ["its kubelet runs with other flags than its file has"] : []),
  ];
  if (reasons.length === 0) return [];
  const values = [...edits, ...unread];
  const restarts = values.length > 0;
  const paths = [...lost, ...(edits.length > 0 ? edited.map(({ path }) => path) : [])];
  return [
    restoreKubelet(
      node,
      { paths, restarts },
      {
        reason: reasons.join("; "),
        values,
        ...(restarts && { restarts: ["kubelet"], disrupts: ["workloads"] }),
      },
    ),
  ];
}

/** It needs no API, since a bad edit may be what keeps the API away. */
export const kubeletSettings: Resource = {
  name: "kubelet",
  diff: (state) => ({
    changes: reachedNodes(state).flatMap((node) => repairOf(node, state)),
    warnings: reachedNodes(state).flatMap(({ name, facts }) =>
      facts.overriddenKubeletFlags.map(
        (flag) => `${name}: a drop-in of the kubelet's unit keeps this from taking effect: ${describeDifference(flag)}`,
      ),
    ),
  }),
};

/** On a node with no baseline, only what the cluster file sets can be checked. kubeadm leaves out and rewrites some of that. */
export function settingsNotInForce(node: ReachedNode): Difference[] {
  const { extraArgs = {}, configuration = {} } = node.record?.kubelet ?? {};
  const isSame = (from: string, to: string): boolean => goSeconds(to) > 0 && goSeconds(from) === goSeconds(to);
  return driftedKubeletFiles(node)
    .filter(({ baseline }) => baseline === "")
    .flatMap(({ path, content }) =>
      differences(settingsIn(path, content), path === kubeadmPaths.kubeletConfig ? { configuration } : { extraArgs }),
    )
    .filter(
      ({ path, from, to }) =>
        to !== undefined && (from === undefined ? path.startsWith("extraArgs") : !isSame(from, to)),
    );
}
