import { script } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { units } from "../../node/paths.ts";
import { targetOf, type ActionContext } from "./context.ts";
import { prepareNode } from "./prepare-node.ts";

// keepalived needs two seconds to see that the API is ready, and two more to see that nobody else has an address.
const settleScript = `
for address; do
  until [[ -n $(ip -o address show to "$address") ]] || ((SECONDS >= 6)); do sleep 0.2; done
done
systemctl is-active --quiet ${units.virtualIp} || { journalctl --unit ${units.virtualIp} --lines 5 --output cat >&2; exit 1; }`;

/** Returns when this control plane holds the addresses, or stands by for them. */
export async function updateVirtualIp(context: ActionContext): Promise<void> {
  await prepareNode(context);
  const addresses = context.situation.cluster.api.loadBalancer?.keepalived.addresses ?? [];
  await run((await targetOf(context)).host, script(settleScript, ...addresses));
}
