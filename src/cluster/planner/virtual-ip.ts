import { units } from "../../node/paths.ts";
import type { ManagedChanges } from "../../resources/services/managed-files.ts";
import { hasJoined, reachedNodes, type ReachedNode, type Situation } from "../../state/cluster-state.ts";
import { action, inTurn, type Stage } from "../action.ts";

const runsKeepalived = (node: ReachedNode): boolean =>
  hasJoined(node) && node.facts.activeUnits.includes(units.virtualIp);

/** The control planes on which keepalived runs with other settings than the file's. */
export function outdatedVirtualIps(
  situation: Situation,
  changesOn: (node: ReachedNode) => ManagedChanges,
): ReachedNode[] {
  return reachedNodes(situation).filter(
    (node) => runsKeepalived(node) && changesOn(node).stale.some(({ unit }) => unit === units.virtualIp),
  );
}

/**
 * One at a time, and the holder second. Under a new router id the first takes the address beside the holder, so that it
 * is never away. The holder must then let go soon, before the first repeats its gratuitous ARP five seconds later.
 */
export function updateVirtualIps(situation: Situation, outdated: readonly ReachedNode[]): Stage[] {
  const addresses = situation.cluster.api.loadBalancer?.keepalived.addresses ?? [];
  const holds = ({ facts }: ReachedNode): boolean => facts.networks.some(({ address }) => addresses.includes(address));
  const running = reachedNodes(situation).filter(runsKeepalived);
  const standbys = outdated.filter((node) => !holds(node));
  const first = running.length > outdated.length ? [] : standbys.splice(0, 1);
  const effect = running.length > 1 ? "the address may move" : "the address is away for some seconds";
  const reason = `the virtual IP's settings have changed; restarts keepalived, and ${effect}`;
  return inTurn(
    [...first, ...outdated.filter(holds), ...standbys].map((node) =>
      action("update-virtual-ip", node, reason, "restart"),
    ),
  );
}
