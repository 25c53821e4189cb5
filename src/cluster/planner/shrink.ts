import { drainedAnnotation } from "../../kube/drain.ts";
import { canRemove } from "../../kube/quorum.ts";
import { action, type PlannedAction, type Stage } from "../action.ts";
import { isControlPlane, memberOf } from "../observed.ts";
import type { Problem } from "../problem.ts";
import { isRecordedMachine } from "../safety/inventory.ts";
import type { KnownNode, Situation } from "../situation.ts";
import { deadFirst, quorumProblem, removeMember, type Members, type Removal } from "./etcd-members.ts";
import type { Intent } from "./intent.ts";

export function nodesToPrune({ departed }: Situation, { prune }: Intent): KnownNode[] {
  if (typeof prune === "boolean") return prune ? [...departed] : [];
  const names = new Set(prune);
  return departed.filter(({ name }) => names.has(name));
}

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
    needsDrain(node) ? [action("drain-node", node, reason, "remove")] : [];
  const reset = (node: KnownNode): PlannedAction[] =>
    isRecordedMachine(node, situation.uid) ? [action("reset-host", node, reason, "remove")] : [];
  const remove = (node: KnownNode): PlannedAction =>
    action(
      "delete-node",
      node,
      node.failure && !node.machine.provider ? `${reason}; its host does not answer, and is left as it is` : reason,
      "remove",
    );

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
    if (member && !canRemove(members, member)) problems.push(quorumProblem(member));
    stages.push(drain(node), member ? [removeMember(member, node, reason)] : [], reset(node), [remove(node)]);
    members = members.filter((other) => other !== member);
  }
  return { stages, problems, members };
}
