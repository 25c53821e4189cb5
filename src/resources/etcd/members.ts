import type { EtcdMember } from "../../clients/etcd/client.ts";
import { canRemove } from "../../clients/etcd/quorum.ts";
import { asObstacle } from "../../clients/http.ts";
import { inCluster, type Change, type Description } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError } from "../../errors.ts";
import { componentsButEtcd } from "../../kubeadm/paths.ts";
import { stopStaticPods } from "../../node/static-pods.ts";
import { mustJoin, type ClusterState, type KnownNode } from "../../state/cluster-state.ts";
import { isRecordedMachine } from "../../state/recorded-machine.ts";
import { waitUntilClear } from "../../wait.ts";

/** Why a member stands for no control plane that could still use it. */
function staleness(member: EtcdMember, { nodes, listed, api }: ClusterState): string | undefined {
  const owner =
    listed.find(({ address }) => address === member.address) ??
    (member.healthy ? undefined : listed.find(({ name }) => name === member.name));
  if (owner) return mustJoin(owner) ? `${owner.name} has lost its data, or never finished joining` : undefined;
  const known = nodes.some(
    ({ address, membership }) => address === member.address || (membership === "unknown" && address === undefined),
  );
  const unmanaged = api?.nodes.some(({ address }) => address === member.address);
  return member.healthy || known || unmanaged ? undefined : `no node has its address, ${member.address}`;
}

export const staleMembers: Resource = {
  name: "etcd",
  diff: (state) => ({
    changes: (state.etcd ?? []).flatMap((member) => {
      const reason = staleness(member, state);
      const node = state.listed.find(({ address }) => address === member.address);
      return reason === undefined ? [] : removalOf(member, node, state, { reason });
    }),
  }),
};

export function removalOf(
  { id, learner }: EtcdMember,
  node: KnownNode | undefined,
  { uid }: ClusterState,
  description: Description,
): Change {
  const stops =
    node && isRecordedMachine(node, uid) ? { node: node.name, force: node.membership === "broken" } : undefined;
  return removeMember(
    node,
    { id, stops },
    { ...description, subject: id, removes: !learner, etcd: { removes: id }, disrupts: ["etcd"] },
  );
}

interface MemberRemoval {
  readonly id: string;
  /**
   * Its API server leaves the balancers in good order, before it loses its store. A half-joined node's kubelet may never
   * stop it, so that is forced: the node is about to be cleared in any case.
   */
  readonly stops: { readonly node: string; readonly force: boolean } | undefined;
}

const removeMember = inCluster<MemberRemoval>(
  "remove-etcd-member",
  async ({ id, stops }, { controlPlane, hostOf, timeout }) => {
    if (stops) await stopStaticPods(await hostOf(stops.node), componentsButEtcd, timeout, stops);
    const etcd = await controlPlane.etcd();
    // For five seconds after its members have connected, etcd refuses any change to them.
    const obstacle = async (): Promise<string | undefined> => {
      const members = await etcd.members();
      const member = members.find((each) => each.id === id);
      const through = members.find((each) => each.id !== id && each.healthy && !each.learner);
      if (!member) return undefined;
      if (!through || !canRemove(members, member))
        throw new KeeladmError("etcd has changed, and the removal would now lose its quorum");
      await etcd.removeMember(member, through);
      return "it is still listed";
    };
    await waitUntilClear(() => obstacle().catch(asObstacle), { ...timeout, what: "etcd to remove the member" });
  },
);
