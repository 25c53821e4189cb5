import { script } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { units } from "../../node/paths.ts";
import { reachedNodes, type ReachedNode } from "../../state/cluster-state.ts";
import awaitText from "./await-virtual-ip.sh";
import { prepareHost, type Preparation } from "./prepare.ts";
import { preparationsIn, restartsVirtualIp, runsKeepalived, type DesiredServices } from "./resource.ts";

const settleScript = shell(awaitText, { unit: units.virtualIp });

const updateVirtualIp = onHost<Preparation & { readonly addresses: readonly string[] }>(
  "update-virtual-ip",
  async (host, preparation, context) => {
    await prepareHost(host, preparation, context);
    await run(host, script(settleScript, ...preparation.addresses));
  },
);

/**
 * The holder goes second. Under a new router id the first takes the address beside the holder, so that it is never away.
 * The holder must then let go soon, before the first repeats its gratuitous ARP five seconds later.
 */
export const virtualIps = (desired: DesiredServices): Resource => ({
  name: "balancer",
  diff(state) {
    const addresses = state.cluster.api.loadBalancer?.keepalived?.addresses ?? [];
    const holds = ({ facts }: ReachedNode): boolean =>
      facts.networks.some(({ address }) => addresses.includes(address));
    const preparationOf = preparationsIn(state, desired);
    const running = reachedNodes(state).filter(runsKeepalived);
    const outdated = running.filter((node) => restartsVirtualIp(node, preparationOf(node)));
    const standbys = outdated.filter((node) => !holds(node));
    const first = running.length > outdated.length ? [] : standbys.splice(0, 1);
    const effect = running.length > 1 ? "the address may move" : "the address is away for some seconds";
    const reason = `the virtual IP's settings have changed, and ${effect}`;
    return {
      changes: [...first, ...outdated.filter(holds), ...standbys].map((node) =>
        updateVirtualIp(
          node,
          { ...preparationOf(node), addresses },
          { reason, restarts: ["keepalived"], disrupts: ["virtual-ip"] },
        ),
      ),
    };
  },
});
