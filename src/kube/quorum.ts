import type { EtcdMember } from "./etcd.ts";

type Vote = Pick<EtcdMember, "id" | "learner" | "healthy">;

export const majorityOf = (count: number): number => Math.floor(count / 2) + 1;

/** How many more voting members can fail. Below zero, the quorum is lost. */
export function failuresTolerated(members: readonly Vote[]): number {
  const voters = members.filter(({ learner }) => !learner);
  return voters.filter(({ healthy }) => healthy).length - majorityOf(voters.length);
}

export const hasQuorum = (members: readonly Vote[]): boolean => failuresTolerated(members) >= 0;

/** The removal needs a quorum to be agreed, and must leave one. */
export function canRemove(members: readonly Vote[], member: Vote): boolean {
  return hasQuorum(members) && hasQuorum(members.filter(({ id }) => id !== member.id));
}

/** With one or two voters a pause cannot be avoided, so it is accepted while the others are healthy. */
export function canRestart(members: readonly Vote[], member: Vote): boolean {
  const others = members.filter(({ id, learner }) => id !== member.id && !learner);
  if (!member.healthy || (others.length < 2 && others.every(({ healthy }) => healthy))) return true;
  return hasQuorum([...others, { ...member, healthy: false }]);
}
