import { reconcileInTurn } from "../engine/reconcile.ts";
import { afterRecoveryWorkflow, recoverWorkflow } from "../resources/workflows.ts";
import type { Cluster } from "../spec/cluster.ts";
import { newHistory } from "../state/generations.ts";
import { finish, type ApplyResult, type ConfirmOptions } from "./results.ts";
import { inChangingSession } from "./session.ts";

/** Makes one control plane's etcd the only member, after a majority has been lost for good. */
export function recover(cluster: Cluster, name: string, options: ConfirmOptions = {}): Promise<ApplyResult> {
  return inChangingSession(cluster, options, async (driver) =>
    finish(
      await reconcileInTurn(driver, [recoverWorkflow(name, newHistory()), afterRecoveryWorkflow], options),
      driver,
      options,
    ),
  );
}
