import { drainedAnnotation } from "../../clients/kube/drain.ts";
import type { KnownNode, Situation } from "../../state/cluster-state.ts";
import { isControlPlane, memberOf } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { action, type PlannedAction, type Stage } from "../action.ts";
import { followsOlderCluster } from "../safety/generations.ts";
import { mayReset } from "../safety/inventory.ts";
import { deadFirst, removalProblems, removeMember, type Members, type Removal } from "./etcd-members.ts";

/** A control plane that no longer serves. Removing it early costs nothing, and lets etcd take a new member. */
export function isDeadControlPlane(node: KnownNode, { etcd }: Situation): boolean {
  return isControlPlane(node) && etcd !== undefined && !memberOf(node, etcd)?.healthy;
}

/** Only a running kubelet can end pods. On a dead host they go with the Node. */
function needsDrain({ kube, facts }: KnownNode): boolean {
  const running = facts?.record !== undefined && facts.activeUnits.includes("kubelet.service");
  return (
    running &&
    kube !== undefined &&
    kube.notReady === undefined &&
    !(kube.unschedulable && kube.annotations[drainedAnnotation])
  );
}

/** Workers leave together, and control planes one at a time. A node's entry goes last, so that a killed run is finished by the next. */
export function pruneNodes(situation: Situation, nodes: readonly KnownNode[], before: Members): Removal {
  const reason = "it has left the file";
  const drain = (node: KnownNode): PlannedAction[] =>
    needsDrain(node) ? [{ ...action("drain-node", node, reason, "remove"), evicts: true }] : [];
  const reset = (node: KnownNode): PlannedAction[] => {
    const loss = isControlPlane(node) ? "; deletes its etcd data and snapshots" : "";
    return mayReset(node, situation) ? [action("reset-host", node, reason + loss, "remove")] : [];
  };
  const fateOf = (node: KnownNode): string => {
    if (node.machine.provider) return "";
    if (node.failure) return "; its host does not answer, and is left as it is";
    return followsOlderCluster(node, situation) ? "; its host follows other control planes, and is left as it is" : "";
  };
  // With no drain, its pods go with the Node.
  const remove = (node: KnownNode): PlannedAction => ({
    ...action("delete-node", node, reason + fateOf(node), "remove"),
    evicts: node.kube !== undefined && !needsDrain(node),
  });

  const workers = nodes.filter((node) => !isControlPlane(node));
  const stages: Stage[] = [workers.flatMap(drain), workers.flatMap(reset), workers.map(remove)];
  const problems: Problem[] = [];
  let members = before;
  for (const node of deadFirst(nodes.filter(isControlPlane), (each) => memberOf(each, before))) {
    // Its address may have passed to a listed host, whose member this then is.
    const member = situation.listed.some(({ address }) => address === node.address)
      ? undefined
      : memberOf(node, members);
    if (!situation.etcd)
      problems.push({ host: node.name, message: "it cannot be removed while etcd does not answer", unsafe: true });
    if (member) problems.push(...removalProblems(members, member));
    stages.push(drain(node), member ? [removeMember(member, node, reason)] : [], reset(node), [remove(node)]);
    members = members.filter((other) => other !== member);
  }
  return { stages, problems, members };
}
