import { drainedAnnotation } from "../../kube/drain.ts";
import type { EtcdMember } from "../../kube/etcd.ts";
import { canRemove } from "../../kube/quorum.ts";
import { action, type PlannedAction, type Stage } from "../action.ts";
import { isControlPlane, memberOf } from "../observed.ts";
import type { Problem } from "../problem.ts";
import { isRecordedMachine } from "../safety/inventory.ts";
import { mustJoin, type KnownNode, type Situation } from "../situation.ts";
import type { Intent, Part } from "./intent.ts";

export type Members = readonly EtcdMember[];

/** A part of a plan, and etcd's members once it has run. */
export interface Removal extends Part {
  readonly members: Members;
}

export function nodesToPrune({ departed }: Situation, { prune }: Intent): KnownNode[] {
  return departed.filter(({ name }) => (typeof prune === "boolean" ? prune : prune.includes(name)));
}

/** A control plane that no longer serves. Removing it early costs nothing, and lets etcd take a new member. */
export function isDeadControlPlane(node: KnownNode, { etcd }: Situation): boolean {
  return isControlPlane(node) && etcd !== undefined && !memberOf(node, etcd)?.healthy;
}

/** Why a member stands for no control plane that could still use it. */
function staleness(member: EtcdMember, { nodes, listed, api }: Situation): string | undefined {
  const owner =
    listed.find(({ address }) => address === member.address) ??
    (member.healthy ? undefined : listed.find(({ name }) => name === member.name));
  if (owner) return mustJoin(owner) ? `${owner.name} has lost its data, or never finished joining` : undefined;
  const known = nodes.some(
    ({ address, state }) => address === member.address || (state === "unknown" && address === undefined),
  );
  const unmanaged = api?.nodes.some(({ address }) => address === member.address);
  return member.healthy || known || unmanaged ? undefined : `no node has its address, ${member.address}`;
}

function removeMember(member: EtcdMember, node: { name: string } | undefined, reason: string): PlannedAction {
  return { ...action("remove-etcd-member", node, reason, member.learner ? undefined : "remove"), member: member.id };
}

function quorumProblem({ name, address }: EtcdMember): Problem {
  const hint = "Bring the other control planes back first. If a majority is lost for good, use `keeladm recover`.";
  return { host: name || address, message: "removing its etcd member would lose the quorum", hint, unsafe: true };
}

export function removeStaleMembers(situation: Situation): Removal {
  let members = situation.etcd ?? [];
  const [stages, problems]: [Stage[], Problem[]] = [[], []];
  for (const member of deadFirst(members, (each) => each)) {
    const reason = staleness(member, situation);
    if (reason === undefined) continue;
    if (!canRemove(members, member)) problems.push(quorumProblem(member));
    stages.push([
      removeMember(
        member,
        situation.listed.find(({ address }) => address === member.address),
        reason,
      ),
    ]);
    members = members.filter((other) => other !== member);
  }
  return { stages, problems, members };
}

function deadFirst<T>(items: readonly T[], memberIn: (item: T) => EtcdMember | undefined): T[] {
  const rank = (item: T): number => Number(memberIn(item)?.healthy ?? false) + Number(memberIn(item)?.leader ?? false);
  return items.toSorted((a, b) => rank(a) - rank(b));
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
      node.failure ? `${reason}; its host does not answer, and is left as it is` : reason,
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
