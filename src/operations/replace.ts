import { look } from "../cluster/look.ts";
import { withClusterLock } from "../engine/locks.ts";
import { inSession } from "../engine/session.ts";
import { RefusedError } from "../errors.ts";
import type { Cluster } from "../spec/cluster.ts";
import { findNode } from "../state/cluster-state.ts";
import { converge, type ApplyResult, type ChangeOptions } from "./apply.ts";

/** Accepts a reinstalled host's new key, and then applies the file, which joins the host again. */
export function replace(cluster: Cluster, name: string, options: ChangeOptions = {}): Promise<ApplyResult> {
  return inSession(cluster, options, async (session) => {
    const node = findNode(await look(session), name);
    if (node.failure?.kind === "host-key") {
      const { address, ssh } = node.machine;
      await session.connections.forgetHostKey({ address, ssh }, node.failure.message);
      session.emit({ type: "note", text: `accepted the new host key of ${node.name}` });
    } else if (node.state === "member") {
      throw new RefusedError(`${node.name} is a working member of the cluster, and has not been reinstalled`, {
        hint: "`keeladm apply` mends a node that is merely unwell.",
      });
    }
    return withClusterLock(session, (lock) => converge(session, lock, options, { prune: false }));
  });
}
