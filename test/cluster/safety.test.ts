import { describe, expect, test } from "vitest";
import { holdsMajority } from "../../src/engine/hosts/locks.ts";
import { apply, killedWhen, plan, runningCluster } from "../model/runs.ts";
import { addressOf, noKubernetes, World } from "../model/world.ts";

const refusal = (text) => [expect.stringContaining(text)];

describe("rule 1: identity", () => {
  test("every host is stamped before anything else is done to it, the control planes first", () => {
    expect(plan(new World(2, 1)).outline.slice(0, 2)).toEqual([
      "stamp-host cp-1, stamp-host cp-2",
      "stamp-host worker-1",
    ]);
  });

  test.each([
    [{ clusterName: "other", clusterUid: "x" }, "it belongs to the cluster other, not to prod"],
    [{ clusterName: "prod", clusterUid: "x" }, "another cluster that is also named prod"],
    [null, "a Kubernetes cluster that keeladm did not make"],
  ])("a host stamped %j is refused", async (identity, message) => {
    const world = await runningCluster(1, 1);
    world.giveAway("worker-1", identity);
    expect(plan(world)).toMatchObject({ stages: [], refusals: refusal(message), problems: [{ unsafe: true }] });
  });

  test("a stamped host that was reset by hand and now holds another cluster is refused", async () => {
    const world = await runningCluster(1, 1);
    Object.assign(world.host("worker-1"), { record: undefined, otherAuthority: true });
    expect(plan(world)).toMatchObject({ stages: [], refusals: refusal("now holds a cluster with another CA") });
  });

  test.each(["other", "prod"])(
    "a pruned control plane that now serves another cluster, %s, has no say",
    async (clusterName) => {
      const world = await runningCluster(3, 0);
      world.unlist("cp-3");
      world.giveAway("cp-3", { clusterName, clusterUid: "other" });
      expect(world.observe().nodes.map(({ membership }) => membership)).toEqual(["member", "member", "foreign"]);
      expect((await apply(world, { prune: true })).done).toEqual(["remove-etcd-member cp-3", "delete-node cp-3"]);
    },
  );
});

describe("rule 2: unreachable means unknown", () => {
  test.each(["cp-3", "worker-1"])("no cluster is created while %s is silent", (name) => {
    const world = new World(3, 1);
    world.host(name).up = false;
    expect(plan(world)).toMatchObject({ stages: [], refusals: [`${addressOf(name)}: no route to host`] });
  });

  test("wiped control planes beside stamped workers call for a restore", async () => {
    const world = await runningCluster(1, 1);
    world.wipe("cp-1");
    expect(plan(world).problems).toMatchObject([{ hint: expect.stringContaining("keeladm restore"), unsafe: true }]);
  });

  test("so does a control plane that was reset by hand", async () => {
    const world = await runningCluster(1, 0);
    Object.assign(world.host("cp-1"), noKubernetes(), { record: world.host("cp-1").record });
    expect(plan(world).refusals).toEqual(refusal("cp-1 belonged to one"));
  });

  test("a founder that slept through the cluster's life does not found it again", async () => {
    const world = await killedWhen(
      () => new World(3, 1),
      (each) => each.host("cp-2").hasEtcdData,
    );
    world.host("cp-3").up = false;
    expect((await apply(world)).done).toContain("join-node worker-1");
    world.wipe("cp-1");
    world.wipe("cp-2");
    world.host("cp-3").up = true;
    expect(plan(world).refusals).toEqual(refusal("worker-1 belonged to one"));
  });

  test("founders with restored data do start beside the old workers", async () => {
    const world = await runningCluster(1, 1);
    const founding = { founders: [{ name: "cp-1", address: addressOf("cp-1") }] };
    Object.assign(world.host("cp-1"), noKubernetes(), { founding, hasEtcdData: true });
    expect(plan(world).outline).toContain("start-control-plane cp-1");
  });

  test("a silent worker is reported, and does not hold up the rest", async () => {
    const world = await runningCluster(1, 1);
    world.host("worker-1").up = false;
    world.file.workers.push("worker-2");
    expect(plan(world).unreachable).toMatchObject([{ host: "worker-1" }]);
    expect((await apply(world)).done).toContain("join-node worker-2");
  });

  test("two of three control planes lost call for recover", async () => {
    const world = await runningCluster(3, 0);
    world.wipe("cp-1");
    world.wipe("cp-2");
    expect(plan(world).refusals).toEqual(["etcd has lost its quorum: 1 of 3 control planes still have their data"]);
  });
});

describe("rule 3: founders", () => {
  const withKeysOnFirst = () =>
    killedWhen(
      () => new World(3, 0),
      (world) => world.host("cp-1").founding,
    );

  test("they start together, once all have the keys", () => {
    const [, , sharing, starting] = plan(new World(3, 0)).outline;
    expect(sharing).toContain("share-keys cp-2, share-keys cp-3");
    expect(starting).toBe("start-control-plane cp-1, start-etcd cp-2, start-etcd cp-3");
  });

  test("a control plane that is added to a resumed creation joins afterwards", async () => {
    const world = await withKeysOnFirst();
    world.file.controlPlanes.push("cp-4");
    const { done } = await apply(world);
    expect(done.filter((step) => /keys|start|join/.test(step) && step.endsWith("cp-4"))).toEqual(["join-node cp-4"]);
  });

  test("a resumed creation cannot drop a founder", async () => {
    const world = await withKeysOnFirst();
    world.unlist("cp-3");
    expect(plan(world).refusals).toEqual(refusal("began with the control plane cp-3"));
  });

  test("a lone founder is not left to wait for others that have been wiped", async () => {
    const world = await killedWhen(
      () => new World(3, 0),
      (each) => each.host("cp-1").hasEtcdData,
    );
    world.wipe("cp-2");
    world.wipe("cp-3");
    expect(plan(world).refusals).toEqual(refusal("1 of its 3 founders"));
  });

  test("once etcd has formed, a wiped member is removed and added again", async () => {
    const world = await runningCluster(3, 0);
    world.wipe("cp-1");
    expect((await apply(world)).done).toEqual([
      "stamp-host cp-1",
      "prepare-node cp-1",
      "remove-etcd-member cp-1",
      "join-node cp-1",
    ]);
  });

  test("so is one that was wiped before it was in the inventory", async () => {
    const world = await killedWhen(
      () => new World(3, 0),
      (each) => each.host("cp-3").record,
    );
    world.wipe("cp-3");
    expect(await apply(world)).toMatchObject({
      outcome: "converged",
      done: expect.arrayContaining(["join-node cp-3"]),
    });
  });
});

describe("rule 4: inventory", () => {
  test("a node that keeladm does not manage is never pruned", async () => {
    const world = await runningCluster(1, 2);
    world.entries.delete("worker-2");
    world.unlist("worker-2");
    expect(plan(world, { prune: true })).toMatchObject({ stages: [], problems: [] });
  });

  test("nor replaced by a host of its name", async () => {
    const world = await runningCluster(1, 1);
    world.entries.delete("worker-1");
    world.wipe("worker-1");
    expect(plan(world).refusals).toEqual(refusal("which keeladm does not manage"));
  });

  test("a machine that is not the one on record is not reset", async () => {
    const world = await runningCluster(1, 2);
    world.unlist("worker-2");
    world.host("worker-2").machineId = "a clone";
    expect((await apply(world, { prune: true })).done).toEqual(["drain-node worker-2", "delete-node worker-2"]);
  });

  test("nothing is pruned while a silent host could be that node at a new address", async () => {
    const world = await runningCluster(1, 1);
    world.file.workers = ["worker-7"];
    world.host("worker-7").up = false;
    expect(plan(world, { prune: true }).refusals).toEqual(refusal("may be one of the nodes that would be pruned"));
  });
});

test("rule 5: two operators cannot both hold a majority of the locks", () => {
  const least = (count) => [0, 1, 2, 3, 4, 5].find((held) => holdsMajority(held, count));
  expect([1, 2, 3, 4, 5].map(least)).toEqual([1, 2, 2, 3, 3]);
});

describe("rule 6: one writer of the balancer", () => {
  async function workerWithBackends(backends) {
    const world = await runningCluster(3, 1);
    Object.assign(world.host("worker-1"), { backends });
    return world;
  }

  test("one that is merely behind is left to the agent", async () => {
    const world = await workerWithBackends([addressOf("cp-1"), "192.0.2.99"]);
    world.host("worker-1").activeUnits = ["containerd.service", "keeladm-balancer.service", "kubelet.service"];
    expect(plan(world).outline).toEqual(["start-services worker-1"]);
  });

  test("an agent that knows no control plane is told of them", async () => {
    expect(plan(await workerWithBackends(["192.0.2.99"])).outline).toEqual(["redirect-agent worker-1"]);
  });

  test("that comes before its kubelet is asked to register", async () => {
    const world = await workerWithBackends(["192.0.2.99"]);
    world.nodes.delete("worker-1");
    expect((await apply(world)).done).toEqual(["redirect-agent worker-1", "start-services worker-1"]);
  });
});
