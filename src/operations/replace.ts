import { observe } from "../engine/observe.ts";
import { planOf, type Plan } from "../engine/plan.ts";
import { reconcile } from "../engine/reconcile.ts";
import { scheduleOf } from "../engine/stage.ts";
import { RefusedError } from "../errors.ts";
import { clusterWorkflow } from "../resources/cluster.ts";
import type { Cluster } from "../spec/cluster.ts";
import { isMember } from "../state/cluster-state.ts";
import { findNode } from "../state/named-node.ts";
import { desiredNodes } from "./desired-state.ts";
import { finish, type ApplyResult, type ChangeOptions } from "./results.ts";
import { inChangingSession } from "./session.ts";

/** Accepts a reinstalled host's new key, and then applies the file, which joins the host again. */
export function replace(cluster: Cluster, name: string, options: ChangeOptions = {}): Promise<ApplyResult> {
  return inChangingSession(cluster, options, async (driver, session) => {
    const node = findNode(await observe(session), name);
    if (node.failure?.kind === "host-key") {
      if (options.dryRun) return planToAcceptKey(node.name);
      const { address, ssh } = node.machine;
      await session.connections.forgetHostKey({ address, ssh }, node.failure.message);
      session.emit({ type: "note", text: `accepted the new host key of ${node.name}` });
    } else if (isMember(node)) {
      throw new RefusedError(`${node.name} is a working member of the cluster, and has not been reinstalled`, {
        hint: "`keeladm apply` repairs a node that is merely unwell.",
      });
    }
    return finish(
      await reconcile(driver, clusterWorkflow(await desiredNodes(cluster, session)), options),
      driver,
      options,
    );
  });
}

/** Nothing can be read from the host until then. */
function planToAcceptKey(node: string): Plan {
  const change = {
    kind: "accept-host-key",
    resource: "machine",
    node,
    reason: "it has a new SSH key",
    input: undefined,
  };
  return planOf({ ...scheduleOf(change), warnings: ["the rest is planned once the key is accepted"] });
}
