// keeladm's operations, on the model.

import assert from "node:assert/strict";
import { accountForPods } from "../../src/engine/drains.ts";
import { actionOf, planOf } from "../../src/engine/plan.ts";
import { reconcile, reconcileInTurn } from "../../src/engine/reconcile.ts";
import { holdTo, savedPlanOf } from "../../src/engine/saved-plan.ts";
import { schedule } from "../../src/engine/schedule.ts";
import { groupBy } from "../../src/group-by.ts";
import { clusterWorkflow } from "../../src/resources/cluster.ts";
import {
  afterRecoveryWorkflow,
  destroyWorkflow,
  recoverWorkflow,
  renewalWorkflow,
  restoreWorkflow,
} from "../../src/resources/workflows.ts";
import { describeProblem } from "../../src/state/problem.ts";
import { describeChange, ModelRun } from "./driver.ts";
import { World } from "./world.ts";

export const agentSource = "// the agent";

export const desiredOf = (world, options) => ({
  agentSource,
  contents: new Map(),
  prune: false,
  startedAt: world.clock,
  newUid: world.unique("uid"),
  ...options,
});

/** `state` stands in for what the model would observe. */
export function scheduled(world, { state = world.observe(), deleteUnmanagedPods = false, ...options } = {}) {
  const policy = { seconds: 300, deleteUnmanagedPods };
  const { resources } = options.workflow ?? clusterWorkflow(desiredOf(world, options));
  return accountForPods(
    schedule(resources, state, policy),
    groupBy(world.pods, ({ node }) => node),
    policy,
  );
}

export function plan(world, options) {
  const planned = scheduled(world, options);
  return {
    ...planOf(planned),
    problems: planned.problems,
    stages: planned.stages.map((stage) => stage.map(actionOf)),
    outline: planned.stages.map((stage) => stage.map(describeChange).join(", ")),
    refusals: planned.problems.map(({ host, message }) => describeProblem({ host, message })),
  };
}

/** Runs one workflow, or two in turn, and consents to everything unless `options` has a `confirm`. */
function run(world, workflows, options) {
  const driver = new ModelRun(world, options);
  const modelled = workflows.map((workflow) => driver.modelled(workflow));
  const choices = { confirm: () => true, ...options };
  return driver.outcomeOf(
    modelled.length > 1 ? reconcileInTurn(driver, modelled, choices) : reconcile(driver, modelled[0], choices),
  );
}

/** An action of a plan that changes no value, and restarts and destroys nothing. */
export const plainAction = (resource, kind, node, reason) => ({
  resource,
  kind,
  node,
  summary: reason,
  reason,
  values: [],
  restarts: [],
  destroys: [],
});

export const apply = (world, options = {}) => run(world, [clusterWorkflow(desiredOf(world, options))], options);

export const newHistoryIn = (world) => ({ token: world.unique("token"), time: (world.clock += 60_000) });

export function restore(world, backup, options = {}) {
  const forget = backup.manifest.members.map(({ name }) => name);
  return run(
    world,
    [restoreWorkflow(backup, "", newHistoryIn(world), options.inPlace), clusterWorkflow(desiredOf(world, { forget }))],
    options,
  );
}

export const recover = (world, name, options = {}) =>
  run(world, [recoverWorkflow(name, newHistoryIn(world)), afterRecoveryWorkflow], options);

export const renewAll = (world, options = {}) => run(world, [renewalWorkflow], options);

export const destroy = (world, options = {}) => run(world, [destroyWorkflow()], { ...options, destroys: true });

/** What `plan --out` would save, as options for `apply`. */
export async function reviewed(world, options) {
  let saved;
  const review = (planned, state) => void (saved = savedPlanOf(planned, state, world.file, options));
  await apply(world, { ...options, dryRun: true, review });
  return { saved, options: () => ({ ...options, review: holdTo(saved, world.file) }) };
}

export async function runningCluster(controlPlanes, workers, file = {}) {
  const world = new World(controlPlanes, workers);
  Object.assign(world.file, file);
  assert.equal((await apply(world)).outcome, "converged");
  return world;
}

export const safeguards = (value) => ({ encryptSecrets: value, audit: value, verifyKubelets: value, cis: value });

/** As one that was made before there were safeguards: it has none, and its file does not mention them. */
export async function olderCluster(controlPlanes, workers, kubernetes = {}) {
  const wanted = { version: "1.33.4", ...kubernetes };
  const world = await runningCluster(controlPlanes, workers, { kubernetes: { ...wanted, ...safeguards(false) } });
  return Object.assign(world, { hasPlainSecrets: true, file: { ...world.file, kubernetes: wanted } });
}

/** Runs `apply` one step further each time, on a new world, and returns the first that it leaves as `wanted`. */
export async function killedWhen(makeWorld, wanted, options = {}) {
  for (let killAfter = 0; ; killAfter++) {
    const world = await makeWorld();
    assert.equal((await apply(world, { ...options, killAfter })).outcome, "killed", "the run never came to that point");
    if (wanted(world)) return world;
  }
}
