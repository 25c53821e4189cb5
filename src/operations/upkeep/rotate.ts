import { UsageError } from "../../errors.ts";
import { rotatedKeys, type RotatedKey } from "../../resources/rotation/progress.ts";
import { rotationWorkflow } from "../../resources/upkeep.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { hostedOf } from "../../spec/resolve.ts";
import { desiredHosting } from "../desired-state.ts";
import type { ApplyResult, ConfirmOptions } from "../results.ts";
import { runWorkflow } from "../run-workflow.ts";

/** Replaces a key while the cluster serves, or finishes a rotation of it that was cut short. `ca` is all three CAs. */
export async function rotate(cluster: Cluster, key: RotatedKey, options: ConfirmOptions = {}): Promise<ApplyResult> {
  if (!rotatedKeys.includes(key))
    throw new UsageError(`keeladm rotates ${rotatedKeys.join(", ")}, and not ${JSON.stringify(key)}`);
  return runWorkflow(cluster, rotationWorkflow(key, hostedOf(cluster) && (await desiredHosting(cluster))), options);
}
