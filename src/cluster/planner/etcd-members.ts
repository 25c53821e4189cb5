import type { EtcdMember } from "../../clients/etcd/client.ts";
import { canRemove, isDependable } from "../../clients/etcd/quorum.ts";
import { mustJoin, type KnownNode, type Situation } from "../../state/cluster-state.ts";
import { etcdFaults } from "../../state/etcd-faults.ts";
import type { Problem } from "../../state/problem.ts";
import { action, type PlannedAction, type Stage } from "../action.ts";
import type { Part } from "./intent.ts";

export type Members = readonly EtcdMember[];

/** A part of a plan, and etcd's members once it has run. */
export interface Removal extends Part {
  readonly members: Members;
}

/**
 * The members once `repaired` are back. A refusal stops the whole plan, so it must not rest on a fault that an earlier
 * stage mends. If the repair falls short, the plan that is made after it refuses.
 */
export function afterRepairOf(repaired: readonly KnownNode[], members: Members): Members {
  return members.map((member) =>
    repaired.some(({ address }) => address === member.address) ? { ...member, healthy: true } : member,
  );
}

export function afterJoinOf(joining: readonly KnownNode[], members: Members): Members {
  const state = { learner: false, healthy: true, leader: false };
  return [...members, ...joining.map(({ name, address = "" }) => ({ id: name, name, address, ...state }))];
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

export function removeMember(member: EtcdMember, node: { name: string } | undefined, reason: string): PlannedAction {
  return { ...action("remove-etcd-member", node, reason, member.learner ? undefined : "remove"), member: member.id };
}

/** Why a member cannot be removed, if it cannot. */
export function removalProblems(members: Members, member: EtcdMember): Problem[] {
  if (canRemove(members, member)) return [];
  const { name, address } = member;
  const hint = "Bring the other control planes back first. If a majority is lost for good, use `keeladm recover`.";
  const message = "removing its etcd member would lose the quorum";
  return [...etcdFaults(members), { host: name || address, message, hint, unsafe: true }];
}

export function removeStaleMembers(situation: Situation, before: Members): Removal {
  const stages: Stage[] = [];
  const problems: Problem[] = [];
  let members = before;
  for (const member of deadFirst(before, (each) => each)) {
    const reason = staleness(member, situation);
    if (reason === undefined) continue;
    problems.push(...removalProblems(members, member));
    const node = situation.listed.find(({ address }) => address === member.address);
    stages.push([removeMember(member, node, reason)]);
    members = members.filter((other) => other !== member);
  }
  return { stages, problems, members };
}

/** Removing a dead member never costs the quorum, and the leader goes last so that the lead changes only once. */
export function deadFirst<T>(items: readonly T[], memberIn: (item: T) => EtcdMember | undefined): T[] {
  const rank = (item: T): number => {
    const member = memberIn(item);
    return member?.healthy ? 1 + Number(isDependable(member)) + Number(member.leader) : 0;
  };
  return items.toSorted((a, b) => rank(a) - rank(b));
}
