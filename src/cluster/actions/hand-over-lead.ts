import { isDependable } from "../../clients/etcd/quorum.ts";
import { memberOf, type ObservedNode } from "../../state/observed.ts";
import { keyHolder, type ActionContext } from "./context.ts";

/** If the node leads etcd, another member takes over first. That is quicker, and loses fewer writes, than an election. */
export async function handOverLead({ session, situation }: ActionContext, node: ObservedNode): Promise<void> {
  if (!situation.etcd) return;
  const etcd = await session.gateways.etcd(keyHolder(situation));
  // The member that would answer may be the one that a failed change has taken down.
  const members = await etcd.members().catch(() => []);
  const leader = memberOf(node, members);
  const candidates = situation.controlPlanes.flatMap((other) => memberOf(other, members) ?? []);
  const successor = candidates.find((member) => member.id !== leader?.id && isDependable(member) && !member.learner);
  if (!leader?.leader || !successor) return;
  await etcd.moveLeader(leader, successor);
  session.emit({ type: "note", text: `etcd's lead passed from ${leader.name} to ${successor.name}` });
}
