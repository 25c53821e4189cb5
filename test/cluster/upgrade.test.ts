import { expect, test } from "vitest";
import { apply, killedWhen, plan, runningCluster } from "../model/runs.ts";
import { addressOf } from "../model/world.ts";

async function upgrading(controlPlanes, workers, version = "1.34.3") {
  const world = await runningCluster(controlPlanes, workers);
  world.file.kubernetes.version = version;
  return world;
}

const drainedUpdateOf = (name) => ["drain-node", "update-kubelet", "uncordon-node"].map((kind) => `${kind} ${name}`);
const runsNewVersion = (world, name) => world.host(name).record.controlPlane.kubernetesVersion === "v1.34.3";

test("staging and a snapshot come first, then the control planes and then the kubelets, each with etcd's leader last", async () => {
  const world = await upgrading(3, 1);
  world.leader = world.memberAt(addressOf("cp-2")).id;
  expect(plan(world).outline).toEqual([
    "stage-artifacts cp-1, stage-artifacts cp-2, stage-artifacts cp-3, stage-artifacts worker-1",
    "take-snapshot cp-1",
    "update-control-plane cp-1",
    "update-control-plane cp-3",
    "update-control-plane cp-2",
    "configure-cluster",
    ...["cp-1", "cp-3", "cp-2", "worker-1"].flatMap(drainedUpdateOf),
  ]);
});

test("workers go a fifth at a time", async () => {
  const batches = plan(await upgrading(1, 11)).stages.filter(
    ([{ kind, node }]) => kind === "update-kubelet" && node !== "cp-1",
  );
  expect(batches.map((batch) => batch.length)).toEqual([2, 2, 2, 2, 2, 1]);
});

test.each([
  ["1.35.0", "only `keeladm apply` takes each in turn: 1.33.4 → 1.34.x → 1.35.0"],
  ["1.32.9", "cannot go down from 1.33.4 to 1.32.9; to go back, restore a backup that was taken on 1.32"],
])("%s is refused with the path to take", async (version, path) => {
  expect(plan(await upgrading(3, 0, version))).toMatchObject({ stages: [], refusals: [expect.stringContaining(path)] });
});

test("the next minor version waits until the add-ons have followed the last", async () => {
  const world = await killedWhen(
    () => upgrading(1, 0),
    (each) => runsNewVersion(each, "cp-1"),
  );
  world.file.kubernetes.version = "1.35.0";
  expect(plan(world).refusals).toEqual([expect.stringContaining("cannot skip a minor version")]);
});

test("a host that cannot get the new programs stops it before any restart", async () => {
  const world = await upgrading(1, 1);
  world.host("worker-1").architecture = "s390x";
  expect(plan(world).refusals).toEqual(["worker-1: it is s390x, and keeladm installs on amd64 and arm64"]);
});

test("it does not start while a control plane is silent", async () => {
  const world = await upgrading(3, 0);
  world.host("cp-3").up = false;
  expect(plan(world).refusals).toEqual([expect.stringContaining("while cp-3 cannot be reached")]);
});

test("no kubelet gets ahead of a control plane that fell silent before its turn", async () => {
  const world = await killedWhen(
    () => upgrading(3, 1),
    (each) => runsNewVersion(each, "cp-3") && !each.host("cp-3").interrupted,
  );
  world.host("cp-1").up = false;
  expect(plan(world).refusals).toEqual([expect.stringContaining("while cp-1 cannot be reached")]);
});

test("a control plane's kubelet, which restarts its etcd, is not upgraded while another member is down", async () => {
  const world = await killedWhen(
    () => upgrading(3, 0),
    (each) => each.record.configuration.kubernetesVersion === "v1.34.3",
  );
  world.host("cp-3").up = false;
  expect(plan(world).refusals).toEqual([expect.stringContaining("while cp-3 cannot be reached")]);
});

test("a control plane that has left the file is not left behind, even if its Node is gone", async () => {
  const world = await upgrading(3, 0);
  world.unlist("cp-3");
  const refusals = ["cp-3: this control plane is not in the file, and would stay on the old version"];
  expect(plan(world).refusals).toEqual(refusals);
  world.nodes.delete("cp-3");
  expect(plan(world).refusals).toEqual(refusals);
});

test("a resumed upgrade takes no second snapshot, and starts with the worker that it left drained", async () => {
  const world = await killedWhen(
    () => upgrading(1, 3),
    (each) => each.nodes.get("worker-2").unschedulable,
  );
  world.file.workers.reverse();
  expect((await apply(world)).done).toEqual(["worker-2", "worker-3"].flatMap(drainedUpdateOf));
});

test("a control plane that must be repaired with no API has the new version staged first", async () => {
  const world = await upgrading(1, 0);
  world.host("cp-1").manifests = ["etcd"];
  expect((await apply(world)).done.slice(0, 3)).toEqual([
    "stage-artifacts cp-1",
    "take-snapshot cp-1",
    "update-control-plane cp-1",
  ]);
});
