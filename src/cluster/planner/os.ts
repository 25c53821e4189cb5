import { reachedNodes, type Situation } from "../../state/cluster-state.ts";
import { action, type Stage } from "../action.ts";
import { osChangesIn } from "../wanted-os.ts";

/** It must come before any node joins, since the others' firewalls must let that one in. */
export function configureOs(situation: Situation): Stage {
  const changesOn = osChangesIn(situation);
  return reachedNodes(situation).flatMap((node) => {
    const changes = changesOn(node, node.facts);
    const impact = changes.some(({ kind }) => kind === "close-firewall") ? "remove" : undefined;
    return changes.length > 0 ? [action("configure-os", node, changes.map(({ says }) => says).join("; "), impact)] : [];
  });
}
