import { isInstalled } from "../clients/host/tools.ts";
import { publicAction, type Action } from "../cluster/action.ts";
import { lookAtAddons } from "../cluster/addon-effects.ts";
import { plannerWithLosses } from "../cluster/at-stake.ts";
import { lookAtEdge } from "../cluster/edge.ts";
import { look } from "../cluster/look.ts";
import type { Intent } from "../cluster/planner/intent.ts";
import type { ClusterPlan } from "../cluster/planner/plan-cluster.ts";
import { wantedAddons } from "../cluster/wanted-addons.ts";
import type { Contents } from "../cluster/wanted-files.ts";
import type { RunOptions } from "../engine/events.ts";
import { inSession, readBundle } from "../engine/session.ts";
import { RefusedError } from "../errors.ts";
import { readPoolContents } from "../resources/files/pool-contents.ts";
import type { Cluster } from "../spec/cluster.ts";
import { stopFor, type Problem } from "../state/problem.ts";

export interface Plan {
  /** In the order in which they would start. */
  readonly actions: readonly Action[];
  readonly warnings: readonly string[];
  /** Hosts that did not answer, and would be passed over. */
  readonly unreachable: readonly Problem[];
  /** It removes a control plane, a whole pool or over a third of the nodes, or destroys an add-on's data. */
  readonly largeRemoval: boolean;
}

export interface DrainChoices {
  /** Lets a drain end pods that no controller would bring back. Without it, a plan that would is refused. */
  readonly deleteUnmanagedPods?: boolean | undefined;
}

export interface PlanOptions extends RunOptions, DrainChoices {
  /** Removes the nodes and add-ons that have left the file. */
  readonly prune?: boolean | undefined;
}

export interface ConfirmOptions extends RunOptions {
  /**
   * Asked before a plan that restarts or removes something, and again if a later plan holds more of that. Without it,
   * such a plan is refused.
   */
  readonly confirm?: ((plan: Plan) => boolean | Promise<boolean>) | undefined;
}

export async function requireConfirmation(
  { confirm }: ConfirmOptions,
  shown: Pick<Plan, "actions"> & Partial<Plan>,
): Promise<void> {
  if (await confirm?.({ warnings: [], unreachable: [], largeRemoval: false, ...shown })) return;
  throw new RefusedError("the plan restarts or removes something, and was not confirmed");
}

export function publicPlan({ stages, warnings, unreachable, largeRemoval }: ClusterPlan): Plan {
  return { actions: stages.flat().map(publicAction), warnings, unreachable, largeRemoval };
}

/** What a command asks for. The rest of an `Intent` is the same for all of them. */
export type Wishes = Pick<Intent, "prune" | "forget" | "addons">;

export async function wishesOf(cluster: Cluster, { prune = false }: PlanOptions): Promise<Wishes> {
  return { prune, addons: { wanted: await wantedAddons(cluster), hasHelm: await isInstalled("helm") } };
}

export async function intentOf(
  cluster: Cluster,
  wishes: Wishes,
  { deleteUnmanagedPods = false }: DrainChoices,
): Promise<Intent & { readonly contents: Contents }> {
  const poolAgent = cluster.pools.some(({ selfJoin }) => selfJoin) ? await readBundle("#pool-agent") : undefined;
  return {
    ...wishes,
    deleteUnmanagedPods,
    agentSource: await readBundle("#agent"),
    poolAgent,
    contents: await readPoolContents(cluster),
  };
}

/** Reads the hosts and says what `apply` would do. It changes nothing, and throws where `apply` would refuse. */
export function plan(cluster: Cluster, options: PlanOptions = {}): Promise<Plan> {
  return inSession(cluster, options, async (session) => {
    const intent = await intentOf(cluster, await wishesOf(cluster, options), options);
    const situation = await lookAtAddons(session, await lookAtEdge(session, await look(session)), intent);
    const planned = await plannerWithLosses(session, intent)(situation);
    stopFor([...planned.problems, ...(planned.problems.length > 0 ? planned.unreachable : [])]);
    await session.supply.verify(situation);
    return publicPlan(planned);
  });
}
