// The loop of src/cluster/apply.ts against the model. It throws when an action fails or a safety rule is broken.

import assert from "node:assert/strict";
import { accountForLosses } from "../../src/cluster/planner/losses.ts";
import { planCluster } from "../../src/cluster/planner/plan-cluster.ts";
import { holdsMajority } from "../../src/engine/locks.ts";
import { describeProblem } from "../../src/state/problem.ts";
import { agentSource, perform } from "./model-actions.ts";
import { clusterOf, World } from "./model.ts";

const maxRuns = 3;
const needPrune = ["drain-node", "reset-host", "delete-node"];
/** These go through the API or etcd, and so can be for a host that is dead or no longer the cluster's. */
const needNoHost = ["drain-node", "remove-etcd-member", "delete-node", "forget-node"];
/** These leave a host all its data. */
const sparing = ["fence-node", "forget-node"];

const describe = ({ host, message }) => describeProblem({ host, message });

export const describeAction = ({ kind, node }) => (node ? `${kind} ${node}` : kind);

function planFor(world, situation, wishes) {
  const intent = { agentSource, prune: false, ...wishes };
  const onNode = (name) => [name, world.pods.filter(({ node }) => node === name)];
  const edits = [...world.hosts.values()].map(({ hostName, handEdits = {} }) => [hostName, handEdits]);
  const atStake = { pods: new Map([...world.nodes.keys()].map(onNode)), edits: new Map(edits) };
  return accountForLosses(planCluster(situation, intent), atStake, intent);
}

export function plan(world, wishes = {}) {
  const planned = planFor(world, world.look(), wishes);
  return {
    ...planned,
    actions: planned.stages.flat(),
    outline: planned.stages.map((stage) => stage.map(describeAction).join(", ")),
    refusals: planned.problems.map(describe),
  };
}

/** `killAfter` counts the steps of actions. The outcome is "converged", "refused", "killed" or "failed". */
export function apply(world, { killAfter = Infinity, ...wishes } = {}) {
  const [cluster, newUid, done] = [clusterOf(world.file), world.unique("uid"), []];
  let steps = 0;
  for (;;) {
    const situation = world.look(cluster);
    const { stages, problems } = planFor(world, situation, wishes);
    if (problems.length > 0) return { outcome: "refused", done, refusals: problems.map(describe) };
    if (stages.length === 0) return { outcome: "converged", done };
    const answering = situation.controlPlanes.filter(({ facts }) => facts);
    if (!holdsMajority(answering.length, situation.controlPlanes.length))
      return { outcome: "refused", done, refusals: ["no lock"] };

    let running = stages[0].map((action) => {
      done.push(describeAction(action));
      assert(done.filter((each) => each === done.at(-1)).length <= maxRuns, `${done.at(-1)} is planned without end`);
      const node = situation.nodes.find(({ name }) => name === action.node);
      const context = { world, situation, action, node, host: world.hosts.get(node?.machine.address), newUid };
      checkAction(context, wishes);
      return { action, steps: stepsOf(context) };
    });
    // A stage's actions run at the same time, so they take their steps in turn.
    while (running.length > 0) {
      const unfinished = [];
      for (const each of running) {
        if (steps++ >= killAfter) return { outcome: "killed", done };
        try {
          if (!takeStep(world, each)) unfinished.push(each);
        } catch (error) {
          // While no etcd answers, a wiped member looks like a new host, so the planner can only try.
          if (!situation.etcd && !situation.unfounded && !world.hasQuorum && error.cause)
            return { outcome: "failed", done };
          throw error;
        }
      }
      running = unfinished;
    }
  }
}

function* stepsOf(context) {
  yield* perform[context.action.kind](context) ?? [];
}

function checkAction({ world, action, node, host }, { prune }) {
  const what = describeAction(action);
  if (needPrune.includes(action.kind)) assert(prune && !node.pool, `${what} without prune, or while it is listed`);
  if (node && !node.pool && !sparing.includes(action.kind))
    assert(prune, `${what}, which has left the file, without prune`);
  if (node?.pool && ["remove-etcd-member", "clear-node"].includes(action.kind)) {
    const member = world.memberAt(node.address);
    const hasServed = member && world.holdsData(member) && host.record;
    assert(!hasServed, `${what}, whose etcd member has all its data`);
  }
  if (!node || needNoHost.includes(action.kind)) return;
  assert(host.up, `${what}, which is dead`);
  assert(!host.foreign, `${what}, which is foreign`);
  if (action.kind !== "stamp-host") assert(host.identity, `${what} before its stamp`);
  if (action.kind === "reset-host")
    assert.equal(host.machineId, world.entries.get(node.name).machineId, `${what}, which is another machine`);
}

function takeStep(world, { action, steps }) {
  const hadQuorum = world.hasQuorum;
  let finished;
  try {
    finished = steps.next().done;
  } catch (cause) {
    throw new Error(`${describeAction(action)} failed: ${cause.message}`, { cause });
  }
  // With one or two voters, no restart of etcd can avoid a pause.
  const excused = ["update-control-plane", "update-kubelet"].includes(action.kind) && world.voters.length <= 2;
  const founding = ["start-etcd", "start-control-plane"].includes(action.kind);
  assert(!hadQuorum || world.hasQuorum || excused || founding, `${describeAction(action)} loses etcd's quorum`);
  world.settle();
  return finished;
}

export function runningCluster(controlPlanes, workers, file = {}) {
  const world = new World(controlPlanes, workers);
  Object.assign(world.file, file);
  assert.equal(apply(world).outcome, "converged");
  return world;
}

/** Runs `apply` one step further each time, on a new world, and returns the first that it leaves as `wanted`. */
export function killedWhen(makeWorld, wanted, options = {}) {
  for (let killAfter = 0; ; killAfter++) {
    const world = makeWorld();
    assert.equal(apply(world, { ...options, killAfter }).outcome, "killed", "the run never came to that point");
    if (wanted(world)) return world;
  }
}
