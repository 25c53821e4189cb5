import { expect, test } from "vitest";
import { apply, killedWhen, plan, runningCluster } from "../model/runs.ts";

const prune = { prune: true };

function without(world, ...removed) {
  world.unlist(...removed);
  return world;
}

test("without prune, a node that has left the file is only mentioned", async () => {
  expect(plan(without(await runningCluster(1, 2), "worker-2"))).toMatchObject({
    stages: [],
    warnings: ["worker-2 is no longer in the file; `keeladm apply --prune` removes it"],
  });
});

test("a control plane is drained, taken out of etcd, reset and deleted, and each step must be confirmed", async () => {
  const { outline, actions } = plan(without(await runningCluster(3, 0), "cp-2"), prune);
  expect(outline).toEqual(["drain-node cp-2", "remove-etcd-member cp-2", "reset-host cp-2", "delete-node cp-2"]);
  expect(actions.map(({ impact }) => impact)).toEqual(["remove", "remove", "remove", "remove"]);
});

test("the nodes that a restore names only leave the records, and no other does", async () => {
  const world = without(await runningCluster(1, 3), "worker-2", "worker-3");
  expect((await apply(world, { forget: ["worker-3"] })).done).toEqual(["forget-node worker-3"]);
});

test("a removal that would lose the quorum is refused", async () => {
  const world = without(await runningCluster(3, 0), "cp-2");
  world.host("cp-3").up = false;
  expect(plan(world, prune)).toMatchObject({
    stages: [],
    refusals: ["cp-2: removing its etcd member would lose the quorum"],
  });
});

test("a dead control plane goes before its replacement joins, and a living one after", async () => {
  const world = without(await runningCluster(3, 0), "cp-3");
  world.file.controlPlanes.push("cp-4");
  const changes = () => plan(world, prune).outline.filter((stage) => /join|etcd|reset/.test(stage));
  expect(changes()).toEqual(["join-node cp-4", "remove-etcd-member cp-3", "reset-host cp-3"]);
  world.host("cp-3").up = false;
  expect(changes()).toEqual(["remove-etcd-member cp-3", "join-node cp-4"]);
  expect(plan(world).refusals).toEqual(["no control plane can join while etcd is down on cp-3"]);
});

test("a dead member goes before a broken one that still votes", async () => {
  const world = without(await runningCluster(3, 0), "cp-3");
  world.host("cp-3").up = false;
  Object.assign(world.host("cp-2"), { record: undefined, joinPending: true });
  expect((await apply(world, prune)).outcome).toBe("converged");
});

test("a dead worker is deleted, and its host left as it is", async () => {
  const world = without(await runningCluster(1, 2), "worker-2");
  world.host("worker-2").up = false;
  expect(plan(world, prune).actions).toMatchObject([
    { kind: "delete-node", reason: expect.stringContaining("does not answer") },
  ]);
});

test("a node that is listed again after its drain is uncordoned", async () => {
  const world = await killedWhen(
    async () => without(await runningCluster(1, 2), "worker-2"),
    ({ nodes }) => nodes.get("worker-2").unschedulable,
    prune,
  );
  world.file.workers.push("worker-2");
  expect((await apply(world, prune)).done).toEqual(["uncordon-node worker-2"]);
});

test.each([
  ["a third of the nodes", [1, 5], ["worker-4", "worker-5"], false],
  ["over a third", [1, 4], ["worker-3", "worker-4"], true],
  ["a whole pool", [5, 1], ["worker-1"], true],
  ["a control plane", [5, 4], ["cp-5"], true],
])("%s: whether it is a large removal", async (_, size, removed, large) => {
  expect(plan(without(await runningCluster(...size), ...removed), prune).largeRemoval).toBe(large);
});
