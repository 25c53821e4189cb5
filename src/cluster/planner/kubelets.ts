import { cordonAnnotation, drainedAnnotation } from "../../clients/kube/drain.ts";
import { describeDifferences, differences } from "../../kubeadm/differences.ts";
import { hasJoined, mustJoin, wantedKubelet, type ListedNode, type Situation } from "../../state/cluster-state.ts";
import { isControlPlane, memberOf } from "../../state/observed.ts";
import { action, inBatches, inTurn, type PlannedAction, type Stage } from "../action.ts";
import { restartProblems } from "./control-plane.ts";
import { deadFirst } from "./etcd-members.ts";
import type { Part } from "./intent.ts";

const isOutdated = (node: ListedNode, { cluster }: Situation): boolean =>
  hasJoined(node) && node.record !== undefined && node.record.kubelet.version !== cluster.kubernetes.version;

function updateOf(node: ListedNode, situation: Situation): PlannedAction[] {
  if (!hasJoined(node) || !node.record) return [];
  const changes = differences(node.record.kubelet, wantedKubelet(situation, node));
  if (changes.length === 0 && node.facts?.interrupted !== "kubelet") return [];
  const upgrade = isOutdated(node, situation);
  // With no other node to go to, a pod would only be stopped, and a disruption budget would never let it.
  const evicts = upgrade && (situation.api?.nodes.length ?? 0) > 1;
  const withControlPlane = upgrade && isControlPlane(node);
  const effect = upgrade
    ? `${evicts ? "drains the node and " : ""}restarts its kubelet${withControlPlane ? " and its control plane" : ""}`
    : "restarts the kubelet";
  const reason = `${describeDifferences(changes) || "an earlier change was cut short"}; ${effect}`;
  // The other manifests have been written for the new version by then.
  return [{ ...action("update-kubelet", node, reason, "restart"), evicts, rewrites: withControlPlane ? ["etcd"] : [] }];
}

/**
 * Control planes one by one, etcd's leader last, and then workers in batches. A node that an earlier run left drained
 * goes first.
 */
export function updateKubelets(situation: Situation): Part {
  const drainedFirst = (nodes: readonly ListedNode[]): ListedNode[] => [
    ...nodes.filter(isCordoned),
    ...nodes.filter((node) => !isCordoned(node)),
  ];
  const updates = (nodes: readonly ListedNode[]): PlannedAction[] => nodes.flatMap((node) => updateOf(node, situation));
  const controlPlanes = drainedFirst(deadFirst(situation.controlPlanes, (node) => memberOf(node, situation.etcd)));
  const next = controlPlanes.find((node) => isOutdated(node, situation));
  const batches = inBatches(
    updates(drainedFirst(situation.workers)),
    situation.workers.filter(({ facts }) => facts).length,
  );
  // Before the next is drained, since its pods may have nowhere else to go.
  const forgotten = situation.listed.filter(
    (node) => hasJoined(node) && isCordoned(node) && updateOf(node, situation).length === 0,
  );
  return {
    stages: [
      forgotten.map((node) => action("uncordon-node", node, "an earlier run left it cordoned")),
      ...inTurn(updates(controlPlanes)),
      ...batches,
    ],
    problems: next ? restartProblems(situation, next) : [],
  };
}

const isCordoned = ({ kube }: ListedNode): boolean =>
  (kube?.annotations[cordonAnnotation] ?? kube?.annotations[drainedAnnotation]) !== undefined;

/** With no CNI of keeladm's, a node turns Ready only when the user installs one. */
export function awaitReady({ listed, cluster }: Situation): Stage {
  if (cluster.network.cni.name === "none") return [];
  return listed
    .filter((node) => node.state !== "unknown" && (mustJoin(node) || !node.kube || node.kube.notReady !== undefined))
    .map((node) =>
      action(
        "await-ready",
        node,
        hasJoined(node) && node.kube ? `it is not Ready: ${node.kube.notReady}` : "it is new",
      ),
    );
}
