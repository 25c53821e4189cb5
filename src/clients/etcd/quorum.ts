import type { EtcdMember } from "./client.ts";

type Vote = Pick<EtcdMember, "id" | "learner" | "healthy" | "fault">;

export const majorityOf = (count: number): number => Math.floor(count / 2) + 1;

/** Only such a member can stand in for one that is stopped. */
export const isDependable = ({ healthy, fault }: Vote): boolean => healthy && fault === undefined;

function margin(members: readonly Vote[], counts: (member: Vote) => boolean): number {
  const voters = members.filter(({ learner }) => !learner);
  return voters.filter(counts).length - majorityOf(voters.length);
}

export const hasQuorum = (members: readonly Vote[]): boolean => margin(members, ({ healthy }) => healthy) >= 0;

/** How many more voting members can fail. Below zero, the quorum is lost. */
export function failuresTolerated(members: readonly Vote[]): number {
  return hasQuorum(members) ? Math.max(0, margin(members, isDependable)) : margin(members, ({ healthy }) => healthy);
}

/** The removal needs a quorum to be agreed, and must leave one. */
export function canRemove(members: readonly Vote[], member: Vote): boolean {
  const others = members.filter(({ id }) => id !== member.id);
  return (
    hasQuorum(members) && (member.healthy && !member.learner ? margin(others, isDependable) >= 0 : hasQuorum(others))
  );
}

/** With one or two voters a pause cannot be avoided, so it is accepted while the others are healthy. */
export function canRestart(members: readonly Vote[], member: Vote): boolean {
  // Under this alarm, nothing that the restart is for could be finished.
  if (member.fault === "NOSPACE") return false;
  const others = members.filter(({ id, learner }) => id !== member.id && !learner);
  if (!member.healthy || (others.length < 2 && others.every(isDependable))) return true;
  return margin([...others, { ...member, healthy: false }], isDependable) >= 0;
}
