import { fileChanges } from "../../resources/files/placed-files.ts";
import { hasJoined, reachedNodes, type ReachedNode, type Situation } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import { action, inBatches, inTurn, type PlannedAction, type Stage } from "../action.ts";
import { wantedFiles } from "../wanted-files.ts";
import type { Intent } from "./intent.ts";

export function placeFiles(nodes: readonly ReachedNode[], { contents }: Intent): PlannedAction[] {
  return nodes.flatMap((node) => {
    const { written, withdrawn, restarted } = fileChanges(wantedFiles(contents, node), node.facts.placed);
    const restarts = hasJoined(node) ? restarted : [];
    const reasons = Object.entries({
      writes: written.map(({ path }) => path),
      withdraws: withdrawn.map(({ path }) => path),
      restarts,
    }).flatMap(([verb, names]) => (names.length > 0 ? `${verb} ${names.join(", ")}` : []));
    const impact = withdrawn.length > 0 ? "remove" : restarts.length > 0 ? "restart" : undefined;
    return reasons.length > 0 ? [action("place-files", node, reasons.join("; "), impact)] : [];
  });
}

/** A file that breaks a unit then stops the run before it has reached every node. */
export function updateFiles(situation: Situation, intent: Intent): Stage[] {
  const joined = reachedNodes(situation).filter(hasJoined);
  const controlPlanes = placeFiles(joined.filter(isControlPlane), intent);
  const workers = placeFiles(
    joined.filter((node) => !isControlPlane(node)),
    intent,
  );
  return [
    [...controlPlanes, ...workers].filter(({ impact }) => !impact),
    ...inTurn(controlPlanes.filter(({ impact }) => impact)),
    ...inBatches(
      workers.filter(({ impact }) => impact),
      situation.workers.length,
    ),
  ];
}
