import { hasJoined, type KnownNode, type Situation } from "../../state/cluster-state.ts";
import { isListed } from "../../state/observed.ts";
import { action, type Stage } from "../action.ts";
import { isLeftBehind, runsEtcd } from "../safety/generations.ts";
import { isRecordedMachine } from "../safety/inventory.ts";

/** One that is not in the file and runs its etcd may be in service, with this cluster only a rehearsal of its restore. */
export function fenceLeftBehind(situation: Situation): Stage {
  const mayFence = (node: KnownNode): boolean =>
    isListed(node) || (isRecordedMachine(node, situation.uid) && !runsEtcd(node));
  const reason = "etcd was rebuilt without it; it stops serving for good, and keeps its data";
  return situation.nodes
    .filter((node) => isLeftBehind(node, situation) && !node.facts?.fenced && mayFence(node))
    .map((node) => action("fence-node", node, reason));
}

/** From these, a control plane that was away learns that it was left behind. */
export function announceGeneration({ generation, api, listed }: Situation): Stage {
  const unaware = listed.filter((node) => hasJoined(node) && (node.facts?.announcedGeneration ?? 0) < generation);
  return [...((api?.notice?.generation ?? 0) < generation ? [undefined] : []), ...unaware].map((node) =>
    action("announce-generation", node, "it cannot yet tell an old control plane that etcd was rebuilt"),
  );
}

/** After a restore, the old control planes leave the cluster's records. Their disks may hold newer data than the backup. */
export function forgetNodes(nodes: readonly KnownNode[]): Stage {
  return nodes
    .filter(({ entry, kube }) => entry ?? kube)
    .map((node) => {
      const host = runsEtcd(node) ? "it still runs the old cluster, and is left so" : "its host keeps its data";
      return action("forget-node", node, `it is no control plane of the restored cluster; ${host}`, "remove");
    });
}
