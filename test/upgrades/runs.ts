// `apply` as the library runs it, on the model: with the runtime's upgrades, and through every minor version.
import assert from "node:assert/strict";
import { clusterWorkflow } from "../../src/resources/cluster.ts";
import { reconcileInSteps } from "../../src/resources/upgrade/in-steps.ts";
import { ModelRun } from "../model/driver.ts";
import { agentSource } from "../model/runs.ts";
import { World } from "../model/world.ts";

export const extras = (wanted = []) => ({ addons: { wanted, hasHelm: true }, poolAgent: "" });

function start(world, options) {
  const driver = new ModelRun(world, options);
  const desired = {
    agentSource,
    contents: new Map(),
    prune: false,
    startedAt: world.clock,
    newUid: "uid",
    extras: extras(),
    ...options,
  };
  // The model's API has no add-ons to observe.
  const { resources, ...workflow } = driver.modelled(clusterWorkflow(desired));
  const unobserved = resources.map((group) =>
    group.map((each) => (each.name === "addons" ? { ...each, observe: undefined } : each)),
  );
  return {
    driver,
    running: reconcileInSteps(driver, { ...workflow, resources: unobserved }, { confirm: () => true, ...options }),
  };
}

export function applyInSteps(world, options = {}) {
  const { driver, running } = start(world, options);
  return driver.outcomeOf(running);
}

export const planInSteps = (world, options = {}) => start(world, { ...options, dryRun: true }).running;

/** A cluster of 1.33.4 with upstream's programs and images. */
export async function upstreamCluster(controlPlanes, workers) {
  const world = new World(controlPlanes, workers);
  for (const host of world.listedHosts) host.images = undefined;
  assert.equal((await applyInSteps(world)).outcome, "converged");
  return world;
}
