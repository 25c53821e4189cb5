import { reconcile } from "../engine/reconcile.ts";
import type { Workflow } from "../engine/resource.ts";
import type { Probe } from "../node/probes.ts";
import type { Cluster } from "../spec/cluster.ts";
import { finish, type ApplyResult, type ChangeOptions } from "./results.ts";
import { inChangingSession } from "./session.ts";

/** `probes` read from the hosts what only this workflow needs. */
export const runWorkflow = (
  cluster: Cluster,
  workflow: Workflow,
  options: ChangeOptions,
  probes: readonly Probe[] = [],
): Promise<ApplyResult> =>
  inChangingSession(cluster, { ...options, probes }, async (driver) =>
    finish(await reconcile(driver, workflow, options), driver, options),
  );
