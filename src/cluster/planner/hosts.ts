import { sha256 } from "../../host/files.ts";
import { managedFiles } from "../../node/managed-files.ts";
import { units } from "../../node/paths.ts";
import type { Role } from "../../spec/cluster.ts";
import { action, type PlannedAction, type Stage } from "../action.ts";
import { balancerNeed } from "../safety/balancer-writer.ts";
import { foundersAmong } from "../safety/founders.ts";
import { backendAddresses, hasJoined, type ListedNode, type Situation } from "../situation.ts";
import type { Intent } from "./intent.ts";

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

  return [
    stamp(situation.controlPlanes),
    [...createKeys, ...stamp(situation.workers)],
    [...shareKeys, ...prepareNodes(situation, intent)],
  ];
}

function prepareNodes(situation: Situation, { agentSource }: Intent): PlannedAction[] {
  const hashesFor = (role: Role) =>
    managedFiles(situation.cluster, role, agentSource).map(({ path, content }) => ({ path, hash: sha256(content) }));
  const wanted = { "control-plane": hashesFor("control-plane"), worker: hashesFor("worker") };
  const backends = backendAddresses(situation);
  const reasonFor = (node: ListedNode): string | undefined => {
    const { facts } = node;
    const unserved =
      balancerNeed(node, backends) === "seed" || (!hasJoined(node) && !facts?.activeUnits.includes(units.balancer));
    if (!facts || unserved) return "it needs its API balancer and its agent";
    const stale = wanted[node.role].filter(({ path, hash }) => facts.fileHashes[path] !== hash);
    if (stale.length > 0) return `out of date: ${stale.map(({ path }) => path).join(", ")}`;
    const { version } = situation.cluster.kubernetes;
    return hasJoined(node) || (facts.versions.kubeadm === version && facts.versions.kubelet === version)
      ? undefined
      : `it needs the programs of ${version}`;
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
