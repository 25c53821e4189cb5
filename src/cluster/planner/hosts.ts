import { units } from "../../node/paths.ts";
import { action, type PlannedAction, type Stage } from "../action.ts";
import { balancerNeed } from "../safety/balancer-writer.ts";
import { foundersAmong } from "../safety/founders.ts";
import { backendAddresses, hasJoined, reachedNodes, type ListedNode, type Situation } from "../situation.ts";
import { managedChanges } from "../wanted-files.ts";
import { placeFiles } from "./files.ts";
import type { Intent } from "./intent.ts";
import { installSoftware, loadImages } from "./software.ts";

export function startMachines({ listed }: Situation): Stage {
  return listed
    .filter(({ machine }) => machine.state !== "running")
    .map((node) =>
      action(
        "start-machine",
        node,
        node.machine.state === "absent" ? "its machine does not exist yet" : "its machine is stopped",
      ),
    );
}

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
  return [
    stamp(situation.controlPlanes),
    ...setUp,
    [...shareKeys, ...prepareNodes(situation, intent)],
    loadImages(situation),
  ];
}

function prepareNodes(situation: Situation, { agentSource }: Intent): PlannedAction[] {
  const changesOn = managedChanges(situation, agentSource);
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
    const reason = reasonFor(node);
    return reason === undefined ? [] : [action("prepare-node", node, reason)];
  });
}
