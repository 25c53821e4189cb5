import { canRestart, hasQuorum } from "../../kube/quorum.ts";
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { affectedComponents, describeDifferences, differences, isFixedAtCreation } from "../../kubeadm/differences.ts";
import { components } from "../../kubeadm/paths.ts";
import { action, inTurn, type PlannedAction, type Stage } from "../action.ts";
import { isControlPlane, memberOf } from "../observed.ts";
import type { Problem } from "../problem.ts";
import { hasJoined, type ListedNode, type Situation } from "../situation.ts";
import type { Part } from "./intent.ts";

export function missingManifests({ facts }: ListedNode): string[] {
  return components.filter((name) => !facts?.manifests.includes(name));
}

/** A control plane that a killed run, or a hand, left without all of its static pods as recorded. */
export const needsMending = (node: ListedNode): boolean =>
  node.facts?.interrupted === "control-plane" || missingManifests(node).length > 0;

function updateOf(node: ListedNode, { configuration }: Situation): PlannedAction | undefined {
  const changes = differences(node.record?.controlPlane ?? configuration, configuration);
  const restarts = affectedComponents(changes);
  const reasons = [
    ...(needsMending(node)
      ? [node.facts?.interrupted ? "an earlier change was cut short" : `missing: ${missingManifests(node).join(", ")}`]
      : []),
    ...(changes.length > 0 ? [describeDifferences(changes)] : []),
  ];
  if (reasons.length === 0) return undefined;
  const stopped = components.filter(
    (name) => restarts.includes(name) || (name === "kube-apiserver" && restarts.includes("etcd")),
  );
  const effect =
    stopped.length > 0 ? [`restarts ${stopped.join(", ")}`] : needsMending(node) ? [] : ["restarts nothing"];
  return action(
    "update-control-plane",
    node,
    [...reasons, ...effect].join("; "),
    stopped.length > 0 || needsMending(node) ? "restart" : undefined,
  );
}

/** With no API, only a control plane that was left half changed is touched. */
export function mendControlPlanes(situation: Situation): Stage {
  return situation.controlPlanes
    .filter((node) => node.state === "member" && needsMending(node))
    .flatMap((node) => updateOf(node, situation) ?? []);
}

/** One at a time: first what is already out of service, and last etcd's leader, so that the lead changes only once. */
export function updateControlPlanes(situation: Situation): Part {
  const { etcd = [], controlPlanes } = situation;
  const turn = (node: ListedNode): number =>
    needsMending(node) || !memberOf(node, etcd)?.healthy ? 0 : memberOf(node, etcd)?.leader ? 2 : 1;
  const updates = controlPlanes
    .filter(hasJoined)
    .toSorted((a, b) => turn(a) - turn(b))
    .flatMap((node) => {
      const update = updateOf(node, situation);
      return update ? [{ node, update }] : [];
    });
  const stages = inTurn(updates.map(({ update }) => update));
  const [next] = updates.filter(({ update }) => update.impact);
  return {
    stages,
    problems:
      next && !needsMending(next.node) ? restartProblems(situation, next.node) : mendingProblems(situation, next?.node),
  };
}

function mendingProblems(situation: Situation, node: ListedNode | undefined): Problem[] {
  const member = node && memberOf(node, situation.etcd);
  return member && !canRestart(situation.etcd ?? [], member) && !missingManifests(node).includes("kube-apiserver")
    ? restartProblems(situation, node)
    : [];
}

/** Why a control plane cannot be restarted now. */
export function restartProblems({ etcd, controlPlanes }: Situation, node: ListedNode): Problem[] {
  const hint = "Bring the other control planes back, or take the dead ones out of the file and apply with --prune.";
  const silent = controlPlanes.filter(({ state }) => state === "unknown").map(({ name }) => name);
  if (silent.length > 0)
    return [
      {
        message: `the control planes cannot be restarted in turn while ${silent.join(", ")} cannot be reached`,
        hint,
        unsafe: true,
      },
    ];
  const member = memberOf(node, etcd);
  if (etcd && member && canRestart(etcd, member)) return [];
  return [
    {
      host: node.name,
      message: `restarting it would cost etcd its quorum${etcd && hasQuorum(etcd) ? "" : ", which cannot be seen"}`,
      hint,
      unsafe: true,
    },
  ];
}

/** What kubeadm keeps in the cluster follows the control planes, so that a node which joins gets what they run. */
export function configureCluster({ api, configuration, cluster }: Situation): Stage {
  if (!api?.record)
    return [
      action(
        "configure-cluster",
        undefined,
        cluster.adopted ? "it has no record of keeladm yet" : "it has no add-ons yet",
      ),
    ];
  const changes = differences(api.record.configuration, configuration);
  if (changes.length === 0) return [];
  const upgrade = versionOf(api.record.configuration) !== versionOf(configuration);
  return [
    action(
      "configure-cluster",
      undefined,
      upgrade
        ? "kube-proxy and CoreDNS follow the new version"
        : "kubeadm's record of the configuration is out of date",
      upgrade ? "restart" : undefined,
    ),
  ];
}

export function fixedSettingProblems({ api, cluster, configuration, nodes }: Situation): Problem[] {
  const running =
    api?.record?.configuration ?? nodes.find((node) => isControlPlane(node) && hasJoined(node))?.record?.controlPlane;
  const changes = [
    ...differences(running ?? configuration, configuration).filter(isFixedAtCreation),
    ...(api?.record
      ? differences(
          { cni: api.record.cni, kubeProxy: { mode: api.record.kubeProxyMode } },
          { cni: cluster.network.cni, kubeProxy: { mode: cluster.kubernetes.kubeProxy.mode } },
        )
      : []),
  ];
  return changes.map((change) => ({
    message: `this cannot be changed in a running cluster: ${describeDifferences([change])}`,
    hint: "Put the old value back.",
    unsafe: true,
  }));
}
