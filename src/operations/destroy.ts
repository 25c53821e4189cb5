import type { ConvergeOptions } from "../engine/converge.ts";
import type { RunOptions } from "../engine/events.ts";
import { observeMachines } from "../engine/observe.ts";
import { reconcile, type ReconcileOptions } from "../engine/reconcile.ts";
import { RefusedError } from "../errors.ts";
import { isLocal } from "../providers/local/provider.ts";
import type { DataVolume } from "../providers/openstack/volumes.ts";
import { madeMachines } from "../resources/membership/teardown.ts";
import { destroyWorkflow } from "../resources/workflows.ts";
import type { Cluster } from "../spec/cluster.ts";
import type { ClusterState } from "../state/cluster-state.ts";
import { silence } from "../state/observed.ts";
import { ProblemsError } from "../state/problem.ts";
import { finish, type ApplyResult } from "./results.ts";
import { inChangingSession } from "./session.ts";

export interface DestroyOptions extends RunOptions, Pick<ConvergeOptions, "dryRun"> {
  /** Must be the cluster's name, unless this is a dry run. */
  readonly confirmName?: string | undefined;
  /** Also deletes the volumes that Cinder's CSI driver has made for the cluster. */
  readonly deleteVolumes?: boolean | undefined;
}

export interface DestroyResult extends ApplyResult {
  /** The nodes that were reset or deleted. */
  readonly nodes: readonly string[];
  /** The cluster's data volumes, which are still in the cloud. */
  readonly keptVolumes: readonly DataVolume[];
}

/** Takes the cluster, with all its data, off its hosts, and deletes the machines that keeladm made. */
export async function destroy(cluster: Cluster, options: DestroyOptions): Promise<DestroyResult> {
  if (options.confirmName !== cluster.name && !options.dryRun) {
    throw new RefusedError(`destroying ${cluster.name} deletes all its data, and must be confirmed by its name`, {
      hint: `Add --confirm ${cluster.name}`,
    });
  }
  return inChangingSession(cluster, options, async (driver, session) => {
    // A local host that hangs must not keep its cluster from being removed.
    const reader = isLocal(cluster) && !cluster.api.expose ? session.driver(observeMachines) : driver;
    const workflow = destroyWorkflow(options.deleteVolumes);
    // What was there is known only until the control planes are gone.
    let first: ClusterState | undefined;
    const review: ReconcileOptions["review"] = (_, state) => {
      // With every host silent there is nothing to do, and the cluster is still not gone.
      if (!first && !options.dryRun && workflow.needsLock?.(state, [])) driver.requireLock(state);
      first ??= state;
    };
    const result = await reconcile(reader, workflow, { dryRun: options.dryRun, confirm: () => true, review });

    const silent = (first?.nodes ?? [])
      .filter(({ machine, failure }) => failure && !machine.provider && !isLocal(cluster))
      .map(silence);
    if (silent.length > 0 && !options.dryRun)
      throw new ProblemsError("the cluster is gone, but these hosts could not be reset:", silent);
    const reset = result.actions.flatMap(({ kind, node }) => (kind === "reset-host" ? (node ?? []) : []));
    const nodes = [...reset, ...(first ? madeMachines(first).map(({ name }) => name) : [])];
    const keptVolumes = options.deleteVolumes ? [] : (first?.leftovers?.volumes ?? []);
    return { ...finish(result, driver, options), unreachable: silent, nodes, keptVolumes };
  });
}
