import { canRestart, hasQuorum, isDependable } from "../../clients/etcd/quorum.ts";
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { affectedComponents, describeDifferences, differences } from "../../kubeadm/differences.ts";
import { components } from "../../kubeadm/paths.ts";
import { hasJoined, type ListedNode, type Situation } from "../../state/cluster-state.ts";
import { etcdFaults } from "../../state/etcd-faults.ts";
import { memberOf } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { action, inTurn, type PlannedAction } from "../action.ts";
import { isUpgrading } from "./cluster-settings.ts";
import type { Part } from "./intent.ts";

interface Update {
  readonly node: ListedNode;
  readonly action: PlannedAction;
  readonly mayRestartEtcd: boolean;
}

function missingManifests({ facts }: ListedNode): string[] {
  return components.filter((name) => !facts?.manifests.includes(name));
}

const wasInterrupted = ({ facts }: ListedNode): boolean =>
  facts?.interrupted === "control-plane" || facts?.interrupted === "recovery";

/** A control plane that a killed run, or a hand, left without all of its static pods as recorded. */
export const needsMending = (node: ListedNode): boolean => wasInterrupted(node) || missingManifests(node).length > 0;

export const controlPlanesToMend = ({ controlPlanes }: Situation): ListedNode[] =>
  controlPlanes.filter((node) => hasJoined(node) && needsMending(node));

function updateOf(node: ListedNode, { configuration }: Situation): Update | undefined {
  const changes = differences(node.record?.controlPlane ?? configuration, configuration);
  const mending = needsMending(node);
  if (changes.length === 0 && !mending) return undefined;

  const affected = affectedComponents(changes);
  const restarted = components.filter(
    (name) => affected.includes(name) || (name === "kube-apiserver" && affected.includes("etcd")),
  );
  const reasons: string[] = [];
  if (wasInterrupted(node)) reasons.push("an earlier change was cut short");
  else if (mending) reasons.push(`missing: ${missingManifests(node).join(", ")}`);
  if (changes.length > 0) reasons.push(describeDifferences(changes));
  if (restarted.length > 0) reasons.push(`restarts ${restarted.join(", ")}`);
  else if (!mending) reasons.push("restarts nothing");

  const impact = restarted.length > 0 || mending ? "restart" : undefined;
  return {
    node,
    action: {
      ...action("update-control-plane", node, reasons.join("; "), impact),
      rewrites: mending ? components : affected,
    },
    // Mending renews every manifest that differs. etcd's may, during an upgrade, or after a change that was cut short and
    // then taken out of the file.
    mayRestartEtcd:
      affected.includes("etcd") ||
      node.record?.kubelet.version !== versionOf(configuration) ||
      (wasInterrupted(node) && changes.length === 0),
  };
}

/** One at a time: first what is already out of service, and last etcd's leader, so that the lead changes only once. */
export function updateControlPlanes(
  situation: Situation,
  nodes: readonly ListedNode[] = situation.controlPlanes.filter(hasJoined),
): Part {
  const turn = (node: ListedNode): number => {
    const member = memberOf(node, situation.etcd);
    if (!member || !isDependable(member)) return 0;
    if (needsMending(node)) return 1;
    return member.leader ? 3 : 2;
  };
  const updates = nodes.toSorted((a, b) => turn(a) - turn(b)).flatMap((node) => updateOf(node, situation) ?? []);
  const next = updates.find((update) => update.action.impact);
  return { stages: inTurn(updates.map((update) => update.action)), problems: updateProblems(situation, next) };
}

/** Only the next restart can be judged. Each later one is, by the plan in which it comes next. */
function updateProblems(situation: Situation, next: Update | undefined): Problem[] {
  // A silent control plane may have missed its turn, and no kubelet may get ahead of its API server.
  if (!next) return isUpgrading(situation) ? silenceProblems(situation) : [];
  if (!needsMending(next.node)) return restartProblems(situation, next.node);
  // Mending only adds to what serves, unless it stops an etcd that the quorum needs.
  const { etcd = [] } = situation;
  const member = memberOf(next.node, etcd);
  return next.mayRestartEtcd && member && !canRestart(etcd, member) ? restartProblems(situation, next.node) : [];
}

const hint = "Bring the other control planes back, or take the dead ones out of the file and apply with --prune.";

function silenceProblems({ controlPlanes }: Situation): Problem[] {
  const silent = controlPlanes.filter(({ state }) => state === "unknown").map(({ name }) => name);
  const message = `the control planes cannot be restarted in turn while ${silent.join(", ")} cannot be reached`;
  return silent.length > 0 ? [{ message, hint, unsafe: true }] : [];
}

/** Why a control plane cannot be restarted now. */
export function restartProblems(situation: Situation, node: ListedNode): Problem[] {
  const silence = silenceProblems(situation);
  if (silence.length > 0) return silence;
  const { etcd = [] } = situation;
  const member = memberOf(node, etcd);
  if (member && canRestart(etcd, member)) return [];
  const faults = etcdFaults(etcd);
  if (faults.length > 0)
    return [...faults, { host: node.name, message: "it is not restarted until etcd is well", unsafe: true }];
  const message = `restarting it would cost etcd its quorum${hasQuorum(etcd) ? "" : ", which cannot be seen"}`;
  return [{ host: node.name, message, hint, unsafe: true }];
}
