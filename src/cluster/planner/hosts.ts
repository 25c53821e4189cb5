import { hasQuorum } from "../../clients/etcd/quorum.ts";
import { units } from "../../node/paths.ts";
import type { Machine } from "../../providers/machine.ts";
import {
  backendAddresses,
  hasJoined,
  reachedNodes,
  type ListedNode,
  type Situation,
} from "../../state/cluster-state.ts";
import { etcdFaults } from "../../state/etcd-faults.ts";
import type { Problem } from "../../state/problem.ts";
import { action, type PlannedAction, type Stage } from "../action.ts";
import { balancerNeed } from "../safety/balancer-writer.ts";
import { foundersAmong } from "../safety/founders.ts";
import { managedChanges } from "../wanted-files.ts";
import { placeFiles } from "./files.ts";
import type { Intent } from "./intent.ts";
import { configureOs } from "./os.ts";
import { installSoftware, loadImages } from "./software.ts";
import { outdatedVirtualIps, updateVirtualIps } from "./virtual-ip.ts";

/** A failed machine's disk goes with it. So it is replaced only while the cluster is known to run without it. */
export const isLeftAlone = ({ machine }: ListedNode, { api, etcd }: Situation): boolean =>
  machine.state === "failed" && !(api && etcd && hasQuorum(etcd) && etcdFaults(etcd).length === 0);

export function startMachines(situation: Situation): Stage {
  return situation.listed.flatMap((node) => {
    const { state, due } = node.machine;
    if (state === "failed")
      return isLeftAlone(node, situation) ? [] : [action("start-machine", node, `${due}; replaces it`, "remove")];
    const reason =
      due ?? { absent: "its machine does not exist yet", stopped: "its machine is stopped", running: undefined }[state];
    return reason === undefined ? [] : [action("start-machine", node, reason)];
  });
}

export const obstacleOf = ({ obstacle }: Machine): Problem[] => (obstacle === undefined ? [] : [{ message: obstacle }]);

export const machineProblems = ({ listed }: Situation): Problem[] =>
  listed.flatMap(({ machine }) => obstacleOf(machine));

/** Makes the hosts this cluster's, and gives them all that they need short of running kubeadm. */
export function prepareHosts(situation: Situation, intent: Intent): Stage[] {
  const stamp = (nodes: readonly ListedNode[]): Stage =>
    nodes
      .filter(({ state, facts }) => state === "adoptable" || (state === "empty" && !facts?.identity))
      .map((node) =>
        action("stamp-host", node, node.state === "adoptable" ? "it is being adopted" : "it belongs to no cluster yet"),
      );

  const founders = situation.unfounded ? foundersAmong(situation) : [];
  const keyless = founders.filter(({ state }) => state !== "founder");
  const first = keyless.length === founders.length ? keyless.shift() : undefined;
  const createKeys = first ? [action("create-keys", first, "the cluster has no keys yet")] : [];
  const shareKeys = keyless.map((node) => action("share-keys", node, "it founds the cluster, and lacks its keys"));

  const newcomers = reachedNodes(situation).filter((node) => !hasJoined(node));
  const [installs, files] = [installSoftware(situation), placeFiles(newcomers, intent)];
  // Hosts that have all their software need not wait for each other between the stamps and the keys.
  const setUp =
    installs.length + files.length > 0
      ? [stamp(situation.workers), installs, [...createKeys, ...files]]
      : [[...createKeys, ...stamp(situation.workers)]];
  const changesOn = managedChanges(situation, intent.agentSource);
  const restarting = outdatedVirtualIps(situation, (node) => changesOn(node, node.facts));
  return [
    stamp(situation.controlPlanes),
    ...setUp,
    configureOs(situation),
    ...updateVirtualIps(situation, restarting),
    [...shareKeys, ...prepareNodes(situation, changesOn, restarting)],
    loadImages(situation),
  ];
}

function prepareNodes(
  situation: Situation,
  changesOn: ReturnType<typeof managedChanges>,
  prepared: readonly ListedNode[],
): PlannedAction[] {
  const backends = backendAddresses(situation);
  const reasonFor = (node: ListedNode): string | undefined => {
    const { facts } = node;
    const unserved =
      balancerNeed(node, backends) === "seed" || (!hasJoined(node) && !facts?.activeUnits.includes(units.balancer));
    if (!facts || unserved) return "it needs its API balancer and its agent";
    const { stale, unwanted } = changesOn(node, facts);
    const paths = [...stale.map(({ path }) => path), ...unwanted];
    return paths.length > 0 ? `out of date: ${paths.join(", ")}` : undefined;
  };
  // A broken node is prepared once it has been cleared.
  const candidates = situation.listed.filter(
    ({ state }) => state !== "unknown" && (state !== "broken" || situation.unfounded),
  );
  return candidates.flatMap((node) => {
    const reason = prepared.includes(node) ? undefined : reasonFor(node);
    if (reason === undefined) return [];
    const givesUpAddress = !situation.cluster.api.loadBalancer && node.facts?.activeUnits.includes(units.virtualIp);
    return givesUpAddress
      ? [action("prepare-node", node, `${reason}; gives up the virtual IP`, "remove")]
      : [action("prepare-node", node, reason)];
  });
}
