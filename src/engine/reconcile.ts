import { KeeladmError } from "../errors.ts";
import { holdsKubernetes } from "../node/facts.ts";
import type { ClusterState, KnownNode } from "../state/cluster-state.ts";
import { tracedStep } from "../trace.ts";
import { StaleChangeError } from "./change.ts";
import { converge, type Convergence, type ConvergeOptions } from "./converge.ts";
import { accountForPods, evictsPods, readPodsAtRisk } from "./drains.ts";
import type { Driver } from "./driver.ts";
import { handOverLead } from "./quorum.ts";
import type { Resources, Workflow } from "./resource.ts";
import { runStage } from "./run-stage.ts";
import { fingerprintOf, schedule } from "./schedule.ts";
import type { Outcome, Schedule, ScheduledChange, Stage } from "./stage.ts";

export interface ReconcileOptions extends ConvergeOptions {
  /** How long a node's pods may take to leave. The default is the file's `timeouts.drain`. */
  readonly drainSeconds?: number | undefined;
  /** Lets a drain end pods that no controller would bring back. Without it, a plan that would is refused. */
  readonly deleteUnmanagedPods?: boolean | undefined;
  /** Sees each schedule that has no problems before any of it runs, and may refuse it. */
  readonly review?: ((schedule: Schedule, state: ClusterState) => void | Promise<void>) | undefined;
}

/** Brings a cluster to the state that a workflow desires. */
export function reconcile(driver: Driver, workflow: Workflow, options: ReconcileOptions): Promise<Convergence> {
  const { resources, needsLock = () => true } = workflow;
  let unchanged: readonly KnownNode[] = [];
  return converge(async (history) => {
    const state = await tracedStep(undefined, "observe", () => observeResources(driver, resources, unchanged));
    unchanged = [];
    const { drainSeconds: seconds = state.cluster.timeouts.drain, deleteUnmanagedPods = false } = options;
    const policy = { seconds, deleteUnmanagedPods };
    let planned = schedule(resources, state, policy, history);
    // Listing every pod costs too much for a plan that ends none.
    if (state.api && evictsPods(planned)) {
      const pods = await readPodsAtRisk(await driver.context(state, undefined).controlPlane.api());
      planned = accountForPods(planned, pods, policy);
    }
    if (planned.problems.length === 0) await options.review?.(planned, state);
    return {
      schedule: planned,
      run(stage) {
        if (needsLock(state, stage)) driver.requireLock(state);
        unchanged = unchangedBy(stage, state);
        const work = (): Promise<Outcome[]> => runStage(stage, driver, (change) => runChange(change, state, driver));
        return driver.duringStage?.(stage, work) ?? work();
      },
    };
  }, options);
}

/** The nodes whose hosts need not be read again. Otherwise each step on one host would cost a reading of them all. */
function unchangedBy(stage: Stage, { nodes }: ClusterState): readonly KnownNode[] {
  if (stage.every(({ leavesHosts }) => leavesHosts)) return nodes;
  if (!stage.every(({ onHost, reboots }) => onHost && !reboots)) return [];
  // Nothing changes by itself on a host that holds no Kubernetes yet.
  const changed = new Set(stage.map(({ node }) => node));
  return nodes.filter(({ name, facts }) => !changed.has(name) && facts && !holdsKubernetes(facts));
}

async function observeResources(
  driver: Driver,
  resources: Resources,
  unchanged: readonly KnownNode[],
): Promise<ClusterState> {
  let state = await driver.observe(unchanged);
  for (const { observe } of resources.flat())
    if (observe) state = { ...state, ...(await observe(state, driver.context(state, undefined))) };
  return state;
}

async function runChange(change: ScheduledChange, state: ClusterState, driver: Driver): Promise<void> {
  const { kind, execute, precondition, disrupts } = change;
  if (!execute) throw new KeeladmError(`${kind} is due, and its host still cannot be read`);
  const node = state.nodes.find(({ name }) => name === change.node);
  if (node && precondition && fingerprintOf(await driver.identify(node)) !== precondition)
    throw new StaleChangeError("its host has changed since it was read");
  const context = driver.context(state, change.node);
  if (disrupts?.includes("etcd")) await handOverLead(change.node, state, context);
  if (node && change.reboots) driver.expectLockLoss?.(node);
  await execute(context);
}

/** Each workflow starts from where the last one left the cluster. So a dry run can plan only the first. */
export async function reconcileInTurn(
  driver: Driver,
  [first, second]: readonly [Workflow, Workflow],
  options: ReconcileOptions,
): Promise<Convergence> {
  const before = await reconcile(driver, first, options);
  if (options.dryRun) return before;
  const after = await reconcile(driver, second, options);
  return { ...after, actions: [...before.actions, ...after.actions] };
}
