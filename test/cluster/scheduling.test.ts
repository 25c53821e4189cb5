import { describe, expect, test, vi } from "vitest";
import { apply, destroy, plan, recover, renewAll, restore, reviewed, runningCluster } from "../model/runs.ts";
import { clusterOf, day, World } from "../model/world.ts";

const batchesOf = (world) =>
  plan(world)
    .stages.filter(([{ kind }]) => kind === "update-kubelet")
    .map(({ length }) => length);

const setKubelet = ({ file }) => (file.workerPool = { kubelet: { configuration: { maxPods: 50 } } });
const upgrade = ({ file }) => (file.kubernetes.version = "1.34.3");

function misconfigure(world, names) {
  for (const name of names) world.host(name).containerd.cgroupDriver = "cgroupfs";
}

describe("maxUnavailable", () => {
  async function reconfiguring(workers, maxUnavailable) {
    const world = await runningCluster(1, workers);
    world.file.workerPool = { maxUnavailable, kubelet: { configuration: { maxPods: 50 } } };
    return world;
  }

  test.each([
    [undefined, [1, 1, 1, 1, 1, 1, 1]],
    [3, [3, 3, 1]],
    ["50%", [3, 3, 1]],
    ["1%", [1, 1, 1, 1, 1, 1, 1]],
    ["100%", [7]],
  ])("of %s", async (limit, batches) => {
    expect(batchesOf(await reconfiguring(7, limit))).toEqual(batches);
  });

  test("counts the nodes that are down, which never stop the work", async () => {
    const world = await reconfiguring(6, 3);
    world.host("worker-6").up = false;
    expect(batchesOf(world)).toEqual([2, 2, 1]);
    for (const name of ["worker-4", "worker-5"]) world.host(name).up = false;
    expect(batchesOf(world)).toEqual([1, 1, 1]);
  });

  test.each([
    ["a new version", upgrade],
    ["a new setting", setKubelet],
  ])("holds when every node is drained for one change, and %s is yet to come", async (_, edit) => {
    const world = await runningCluster(1, 4);
    misconfigure(world, world.file.workers);
    edit(world);
    const cordoned = [];
    const review = () =>
      void cordoned.push(world.file.workers.filter((name) => world.nodes.get(name).unschedulable).length);
    expect((await apply(world, { review })).outcome).toBe("converged");
    expect(Math.max(...cordoned)).toBe(1);
  });

  test.each([[0], ["0%"], ["101%"], [1.5], ["half"], [-1]])("cannot be %s", (maxUnavailable) => {
    expect(() =>
      clusterOf({
        ...new World(1, 0).file,
        controlPlanes: ["cp-1"],
        workers: ["worker-1"],
        workerPool: { maxUnavailable },
      }),
    ).toThrow("neither a whole number");
  });

  test("is not for control planes", () => {
    const workerPool = { role: "control-plane", maxUnavailable: 2 };
    expect(() => clusterOf({ ...new World(1, 0).file, controlPlanes: [], workers: ["worker-1"], workerPool })).toThrow(
      "one at a time",
    );
  });
});

describe("a worker that is not Ready", () => {
  async function withUnwellWorker(facts) {
    const world = await runningCluster(1, 3);
    Object.assign(world.host("worker-1"), facts);
    world.clock += day;
    world.unlist("worker-3");
    return world;
  }

  test("is waited for after the add-ons and the pruning", async () => {
    const addons = { wanted: [{ name: "site", digest: "1", objects: [] }], hasHelm: true };
    const { outline } = plan(await withUnwellWorker({ notReady: true }), { prune: true, extras: { addons } });
    expect([outline[0], ...outline.slice(-2)]).toEqual([
      "install-addon",
      "delete-node worker-3",
      "await-ready worker-1",
    ]);
  });

  test("whose kubelet will not start is passed over, and the run fails once the rest is done", async () => {
    const world = await withUnwellWorker({ kubeletFails: true, activeUnits: ["containerd.service"] });
    const { outcome, done } = await apply(world, { prune: true });
    expect([outcome, done[0], done.at(-1)]).toEqual(["failed", "start-services worker-1", "delete-node worker-3"]);
  });

  test("whose update is taken back is passed over, though a Ready one stops the run", async () => {
    const world = await withUnwellWorker({ notReady: true, updateFails: true });
    setKubelet(world);
    world.host("worker-2").updateFails = true;
    const updates = ["update-kubelet worker-1", "update-kubelet worker-2"];
    expect(await apply(world, { prune: true })).toEqual({ outcome: "failed", done: updates });
    world.host("worker-2").updateFails = false;
    const { outcome, done } = await apply(world, { prune: true });
    expect([outcome, ...done.slice(0, 2), done.at(-1)]).toEqual(["failed", ...updates, "delete-node worker-3"]);
  });

  test("holds the pruning up if it is new, since it may be meant to take the others' place", async () => {
    const world = await runningCluster(1, 1);
    world.file.workers = ["worker-2"];
    world.host("worker-2").notReady = true;
    const { outcome, done } = await apply(world, { prune: true });
    expect([outcome, done.at(-1)]).toEqual(["failed", "await-ready worker-2"]);
  });

  test("stops the run if a change of keeladm's may be what broke it", async () => {
    const world = await withUnwellWorker({
      kubeletFails: true,
      activeUnits: ["containerd.service"],
      interrupted: "kubelet",
    });
    expect(await apply(world, { prune: true })).toEqual({ outcome: "failed", done: ["start-services worker-1"] });
  });
});

describe("consent", () => {
  test("is asked once for a whole upgrade", async () => {
    const [world, confirm] = [await runningCluster(3, 2), vi.fn(() => true)];
    world.file.kubernetes.version = "1.34.3";
    expect((await apply(world, { confirm })).outcome).toBe("converged");
    expect(confirm).toHaveBeenCalledOnce();
  });

  test("is asked again if the cluster has changed while the user was reading", async () => {
    const world = await runningCluster(1, 2);
    world.unlist("worker-2");
    const confirm = vi
      .fn(() => false)
      .mockImplementationOnce(() => Boolean((world.pods = [{ name: "shop/web", node: "worker-2", unmanaged: true }])));
    expect(await apply(world, { prune: true, deleteUnmanagedPods: true, confirm })).toMatchObject({
      outcome: "refused",
      done: [],
    });
    expect(confirm.mock.calls[1][0].actions[0].destroys).toEqual(["the pod shop/web"]);
  });
});

test("a host that is swapped between its observation and its reset is left alone", async () => {
  const world = await runningCluster(1, 2);
  world.unlist("worker-2");
  const review = ({ stages }) => {
    if (stages[0]?.[0].kind === "reset-host") world.giveAway("worker-2");
  };
  expect((await apply(world, { prune: true, review })).outcome).toBe("converged");
  expect(world.host("worker-2").record).toBeDefined();
});

test.each([
  ["apply", (world, options) => ((world.file.kubernetes.version = "1.34.3"), apply(world, options))],
  ["certs renew", renewAll],
  ["destroy", destroy],
  ["recover", (world, options) => (world.wipe("cp-2"), recover(world, "cp-1", options))],
  ["restore", (world, options, backup) => (world.wipe("cp-1"), world.wipe("cp-2"), restore(world, backup, options))],
])("a dry run of %s has a plan, asks nothing and does nothing", async (_, run) => {
  const [world, review] = [await runningCluster(2, 1), vi.fn()];
  expect(await run(world, { dryRun: true, confirm: undefined, review }, world.backup())).toEqual({
    outcome: "converged",
    done: [],
  });
  expect(review.mock.calls[0][0].stages.length).toBeGreaterThan(0);
});

test("resources that share a place in the list share a stage, on one node too", () => {
  expect(plan(new World(1, 1)).outline).toContain(
    "configure-cluster, join-node worker-1, record-node cp-1, label-node cp-1",
  );
});

describe("around a drain", () => {
  async function upgrading() {
    const world = await runningCluster(1, 1);
    world.file.kubernetes.version = "1.34.3";
    return world;
  }

  test("the hosts are read again after every stage but a drain or an uncordon", async () => {
    const world = await upgrading();
    const stages = plan(world).stages.map(([{ kind }]) => kind);
    const observe = vi.spyOn(world, "observe");
    expect(await apply(world)).toMatchObject({ outcome: "converged" });
    // The first two come before and after the confirmation.
    const spared = observe.mock.calls.slice(2).map(([, unchanged]) => unchanged.length > 0);
    expect(stages.filter((_, index) => spared[index])).toEqual([
      "drain-node",
      "uncordon-node",
      "drain-node",
      "uncordon-node",
    ]);
    expect(spared).toHaveLength(stages.length);
  });

  test.each([
    ["another node comes first", upgrade, ["worker-2"]],
    ["it has two changes", upgrade, ["worker-1", "worker-2"]],
    ["its change needs no drain", setKubelet, []],
  ])("a saved plan is whole for a node that an earlier run has drained, where %s", async (_, edit, misconfigured) => {
    const world = await runningCluster(1, 2);
    const node = world.nodes.get("worker-1");
    node.unschedulable = true;
    node.annotations = { ...node.annotations, "keeladm/cordoned": "true", "keeladm/drained": "true" };
    edit(world);
    misconfigure(world, misconfigured);
    const { options } = await reviewed(world, { prune: false, deleteUnmanagedPods: false });
    expect((await apply(world, options())).outcome).toBe("converged");
    expect(node.unschedulable).toBe(false);
  });

  test("a host that goes to another cluster meanwhile is not changed", async () => {
    const world = await upgrading();
    const observe = world.observe.bind(world);
    vi.spyOn(world, "observe").mockImplementation((...args) => {
      if (world.nodes.get("worker-1").unschedulable && !world.host("worker-1").foreign) world.giveAway("worker-1");
      return observe(...args);
    });
    expect(await apply(world)).toMatchObject({
      outcome: "refused",
      refusals: [expect.stringMatching(/^worker-1: .*other/)],
    });
    expect(world.host("worker-1").versions.kubelet).toBe("1.33.4");
  });
});
