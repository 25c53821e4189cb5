import type { EtcdMember } from "../clients/etcd/client.ts";
import { canRemove, canRestart, hasQuorum, isDependable } from "../clients/etcd/quorum.ts";
import type { ClusterState, KnownNode } from "../state/cluster-state.ts";
import { etcdFaults } from "../state/etcd-faults.ts";
import { memberOf } from "../state/observed.ts";
import type { Problem } from "../state/problem.ts";
import type { Change } from "./change.ts";
import type { ChangeContext } from "./context.ts";
import type { NodeView } from "./node-view.ts";

export type Members = readonly EtcdMember[];

/** A change to a hosted member has its name in the place of a node's. */
export function memberFor(
  { etcd, node: named }: Change,
  node: Pick<NodeView, "address"> | undefined,
  members: Members,
): EtcdMember | undefined {
  return members.find(({ id, name, address }) =>
    typeof etcd === "object" ? id === etcd.removes : node ? address === node.address : name === named,
  );
}

/**
 * Refuses a plan that would cost etcd its quorum. A refusal stops the whole plan, so it must not rest on a fault that an
 * earlier change repairs: each is judged by the members as those before it will leave them. If a repair falls short, the
 * plan that is made after it refuses.
 */
export class QuorumGuard {
  readonly problems: Problem[] = [];
  members: Members;
  readonly #state: ClusterState;
  /** What etcd looks like before all its founders run says nothing of what it will allow afterwards. */
  #isForming = false;

  constructor(state: ClusterState) {
    this.#state = state;
    this.members = state.etcd ?? [];
  }

  /** Takes each group of changes in the order of work. */
  judge(changes: readonly Change[]): void {
    // A restart may repair a member or break one, so only the next can be judged. Each later one is when it comes next.
    const next = changes.find(
      ({ disrupts = [], etcd }) => typeof etcd !== "object" && (disrupts.includes("etcd") || disrupts.includes("api")),
    );
    for (const change of changes) {
      if (change !== next && !change.etcd) continue;
      const node = this.#state.nodes.find(({ name }) => name === change.node);
      const member = memberFor(change, node, this.members);
      if (!this.#isForming) this.problems.push(...this.#problemsOf(change, change === next, member));
      if (change.etcd === "founds") this.#isForming = true;
      this.members = after(change, node, member, this.members);
    }
  }

  #problemsOf(change: Change, isRestart: boolean, member: EtcdMember | undefined): Problem[] {
    const { members } = this;
    if (change.etcd === "joins") return joinProblems(members);
    if (typeof change.etcd === "object") return member ? removalProblems(members, member) : [];
    if (!isRestart) return [];
    // An urgent change only adds to what serves, unless it stops an etcd that the quorum needs.
    const isHarmless = change.urgent && !(change.disrupts?.includes("etcd") && member && !canRestart(members, member));
    if (isHarmless) return [];
    const silent = silentControlPlaneProblems(this.#state);
    return silent.length > 0 ? silent : restartProblems(members, member, change.node);
  }
}

function after(
  { etcd, subject }: Change,
  node: KnownNode | undefined,
  member: EtcdMember | undefined,
  members: Members,
): Members {
  if (etcd === "revives") return members.map((each) => (each === member ? { ...each, healthy: true } : each));
  if (typeof etcd === "object") return members.filter((each) => each !== member);
  const [name, address = ""] = [node?.name ?? subject, node?.address];
  if (etcd !== "joins" || name === undefined) return members;
  return [...members, { id: name, name, address, learner: false, healthy: true, leader: false }];
}

const bringBackHint =
  "Bring the other control planes back, or take the dead ones out of the file and apply with --prune.";

export function silentControlPlaneProblems({ controlPlanes }: ClusterState): Problem[] {
  const silent = controlPlanes.filter(({ membership }) => membership === "unknown").map(({ name }) => name);
  const message = `the control planes cannot be restarted in turn while ${silent.join(", ")} cannot be reached`;
  return silent.length > 0 ? [{ message, hint: bringBackHint, unsafe: true }] : [];
}

function restartProblems(members: Members, member: EtcdMember | undefined, host: string | undefined): Problem[] {
  if (member && canRestart(members, member)) return [];
  const faults = etcdFaults(members);
  if (faults.length > 0) return [...faults, { host, message: "it is not restarted until etcd is well", unsafe: true }];
  const message = `restarting it would cost etcd its quorum${hasQuorum(members) ? "" : ", which cannot be seen"}`;
  return [{ host, message, hint: bringBackHint, unsafe: true }];
}

function removalProblems(members: Members, member: EtcdMember): Problem[] {
  if (canRemove(members, member)) return [];
  const hint = "Bring the other control planes back first. If a majority is lost for good, use `keeladm recover`.";
  const message = "removing its etcd member would lose the quorum";
  return [...etcdFaults(members), { host: member.name || member.address, message, hint, unsafe: true }];
}

/** etcd itself refuses a new member while another is down. */
function joinProblems(members: Members): Problem[] {
  const faults = etcdFaults(members);
  if (faults.length > 0) return [...faults, { message: "no control plane can join until etcd is well", unsafe: true }];
  const down = members.filter(({ healthy }) => !healthy).map(({ name, address }) => name || address);
  if (hasQuorum(members) && down.length === 0) return [];
  const message = `no control plane can join while ${down.length > 0 ? `etcd is down on ${down.join(", ")}` : "etcd does not answer"}`;
  return [{ message, hint: "Bring it back, or take it out of the file and apply with --prune.", unsafe: true }];
}

/** If the node leads etcd, another member takes over first. That is quicker, and loses fewer writes, than an election. */
export async function handOverLead(
  name: string | undefined,
  state: ClusterState,
  context: ChangeContext,
): Promise<void> {
  const node = state.nodes.find((each) => each.name === name);
  if (!node || !state.etcd) return;
  const etcd = await context.controlPlane.etcd();
  // The member that would answer may be the one that a failed change has taken down.
  const members = await etcd.members().catch(() => []);
  const leader = memberOf(node, members);
  const candidates = state.controlPlanes.flatMap((other) => memberOf(other, members) ?? []);
  const successor = candidates.find((member) => member.id !== leader?.id && isDependable(member) && !member.learner);
  if (!leader?.leader || !successor) return;
  await etcd.moveLeader(leader, successor);
  context.emit({ type: "note", text: `etcd's lead passed from ${leader.name} to ${successor.name}` });
}
