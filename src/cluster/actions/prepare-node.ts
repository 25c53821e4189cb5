import { runHooks } from "../../resources/files/hooks.ts";
import { provideImages } from "../../resources/runtime/images.ts";
import { unitsOf } from "../../resources/services/managed-files.ts";
import { prepareHost } from "../../resources/services/prepare.ts";
import { backendAddresses, hasJoined } from "../../state/cluster-state.ts";
import { authorityOf } from "../../state/observed.ts";
import { balancerNeed } from "../safety/balancer-writer.ts";
import { managedChanges } from "../wanted-files.ts";
import { imageNeedsOf, keyHolder, targetOf, type ActionContext } from "./context.ts";

export async function prepareNode(context: ActionContext): Promise<void> {
  const { situation, agentSource, contents } = context;
  const { cluster } = situation;
  const { node, facts, host } = await targetOf(context);
  const backends = backendAddresses(situation);
  const seeding = balancerNeed(node, backends) === "seed";
  await prepareHost(host, facts, {
    ...managedChanges(situation, agentSource)(node, facts),
    seed: seeding ? { ca: authorityOf(keyHolder(situation)) ?? "", backends } : undefined,
    podCIDRs: cluster.network.podCIDRs,
    units: unitsOf(cluster, node.role),
    async beforeStart() {
      if (hasJoined(node)) return;
      const names = { cluster: cluster.name, pool: node.pool.name, node: node.name, address: node.address ?? "" };
      await runHooks(host, contents.get(node.pool.name)?.hooks ?? [], names);
      // An API server gives up after 20 s with no etcd quorum, so no founder may still lack an image when another starts.
      await provideImages(host, imageNeedsOf(context, node));
    },
  });
}
