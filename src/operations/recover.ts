import { reconcileInTurn } from "../engine/reconcile.ts";
import { UsageError } from "../errors.ts";
import { afterRecoveryWorkflow, recoverWorkflow } from "../resources/workflows.ts";
import type { Cluster } from "../spec/cluster.ts";
import { hostedOf } from "../spec/resolve.ts";
import { newHistory } from "../state/generations.ts";
import { finish, type ApplyResult, type ConfirmOptions } from "./results.ts";
import { inChangingSession } from "./session.ts";

/** Makes one control plane's etcd the only member, after a majority has been lost for good. */
export async function recover(cluster: Cluster, name: string, options: ConfirmOptions = {}): Promise<ApplyResult> {
  if (hostedOf(cluster))
    throw new UsageError("`recover` is for control planes on hosts", {
      hint: "`keeladm restore NAME --in-place` takes a hosted cluster back to one of the snapshots in `keeladm backup list`.",
    });
  return inChangingSession(cluster, options, async (driver) =>
    finish(
      await reconcileInTurn(driver, [recoverWorkflow(name, newHistory()), afterRecoveryWorkflow], options),
      driver,
      options,
    ),
  );
}
