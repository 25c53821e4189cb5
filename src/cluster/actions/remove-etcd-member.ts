import { canRemove } from "../../clients/etcd/quorum.ts";
import { asObstacle } from "../../clients/http.ts";
import { KeeladmError } from "../../errors.ts";
import { componentsButEtcd } from "../../kubeadm/paths.ts";
import { stopStaticPods } from "../../node/static-pods.ts";
import { waitUntilClear } from "../../wait.ts";
import { isRecordedMachine } from "../safety/inventory.ts";
import { keyHolder, type ActionContext } from "./context.ts";
import { handOverLead } from "./hand-over-lead.ts";

export async function removeEtcdMember(context: ActionContext): Promise<void> {
  const { session, situation, action } = context;
  const node = situation.nodes.find(({ name }) => name === action.node);
  if (node && isRecordedMachine(node, situation.uid)) {
    // Its API server leaves the balancers in good order, before it loses its store.
    // A half-joined node's kubelet may never stop it, and the node is about to be cleared in any case.
    await stopStaticPods(await session.host(node), componentsButEtcd, session.timeout, {
      force: node.state === "broken",
    });
  }
  if (node) await handOverLead(context, node);

  const etcd = await session.gateways.etcd(keyHolder(situation));
  // For five seconds after its members have connected, etcd refuses any change to them.
  const obstacle = async (): Promise<string | undefined> => {
    const members = await etcd.members();
    const member = members.find(({ id }) => id === action.member);
    const through = members.find(({ id, healthy, learner }) => id !== action.member && healthy && !learner);
    if (!member) return undefined;
    if (!through || !canRemove(members, member))
      throw new KeeladmError("etcd has changed, and the removal would now lose its quorum");
    await etcd.removeMember(member, through);
    return "it is still listed";
  };
  await waitUntilClear(() => obstacle().catch(asObstacle), {
    ...session.timeout,
    what: "etcd to remove the member",
  });
}
