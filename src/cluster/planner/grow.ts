import { hasQuorum } from "../../clients/etcd/quorum.ts";
import { differences } from "../../kubeadm/differences.ts";
import { markChanges } from "../../resources/membership/labels-and-taints.ts";
import { hasJoined, mustJoin, type ListedNode, type Situation } from "../../state/cluster-state.ts";
import { etcdFaults } from "../../state/etcd-faults.ts";
import { isControlPlane } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { action, inTurn, type PlannedAction, type Stage } from "../action.ts";
import { foundersAmong } from "../safety/founders.ts";
import { entryFor } from "../safety/inventory.ts";
import type { Members } from "./etcd-members.ts";
import type { Part } from "./intent.ts";

/** Workers join together, and `meanwhile` runs. Control planes join one at a time, because etcd takes one learner at a time. */
export function joinNodes(situation: Situation, members: Members, meanwhile: Stage): Part {
  const founders = foundersAmong(situation);
  const joining = situation.listed.filter((node) => mustJoin(node) && !founders.includes(node));
  const broken = joining.filter(({ state }) => state === "broken");
  const join = (node: ListedNode): PlannedAction =>
    action("join-node", node, `it ${node.entry ? "must join again" : "joins"} as a ${node.role.replace("-", " ")}`);
  const controlPlanes = joining.filter(isControlPlane);
  const settled = [...situation.listed.filter(hasJoined), ...founders];
  return {
    stages: [
      broken.map((node) =>
        action(
          "clear-node",
          node,
          (node.record ? "it has lost part of its state" : "an earlier join did not finish") +
            (node.facts?.hasEtcdData ? "; its etcd data is set aside" : ""),
          node.record && "remove",
        ),
      ),
      broken.map((node) => action("prepare-node", node, "it needs its API balancer and its agent")),
      [...meanwhile, ...joining.filter((node) => !isControlPlane(node)).map(join), ...settled.flatMap(keepRecords)],
      ...inTurn(controlPlanes.map(join)),
    ],
    problems: controlPlanes.length > 0 && !situation.unfounded ? growthProblems(situation, members) : [],
  };
}

/** etcd itself refuses a new member while another is down. */
function growthProblems({ etcd }: Situation, members: Members): Problem[] {
  const faults = etcdFaults(members);
  if (faults.length > 0) return [...faults, { message: "no control plane can join until etcd is well", unsafe: true }];
  const down = members.filter(({ healthy }) => !healthy).map(({ name, address }) => name || address);
  if (etcd && hasQuorum(members) && down.length === 0) return [];
  const message = `no control plane can join while ${down.length > 0 ? `etcd is down on ${down.join(", ")}` : "etcd does not answer"}`;
  return [{ message, hint: "Bring it back, or take it out of the file and apply with --prune.", unsafe: true }];
}

const unmarked = { labels: {}, annotations: {}, taints: [] };

function keepRecords(node: ListedNode): PlannedAction[] {
  const actions: PlannedAction[] = [];
  if (!node.entry) actions.push(action("record-node", node, "it is not in the inventory"));
  else if (differences(node.entry, entryFor(node)).length > 0)
    actions.push(action("record-node", node, "its entry in the inventory is out of date"));

  const { described, evicts } = markChanges(node.pool, node.kube ?? unmarked, node.machine.providerID);
  const impact = evicts && node.kube && hasJoined(node) ? "remove" : undefined;
  if (described.length > 0) actions.push(action("label-node", node, described.join("; "), impact));
  return actions;
}

/** Removing a founder's etcd member, or clearing its host, takes away the only other sign that its Node is keeladm's. */
export function recordBeforeRejoining({ listed }: Situation): Stage {
  return listed
    .filter((node) => mustJoin(node) && node.kube && !node.entry)
    .map((node) => action("record-node", node, "it is not in the inventory"));
}
