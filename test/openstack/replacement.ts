import { expect, test } from "vitest";
import { holdTo, savedPlanOf } from "../../src/engine/saved-plan.ts";
import { octavia, withQuota } from "./empty-project.ts";
import { applyAll, runningCloud } from "./modelled.ts";
import { byName, emptyProject, leavesProjectAsItWas, stopAt } from "./user.ts";

/** A new flavor or image, on the fake cloud and on the real one alike. */
export function replacementTests(user, cloud) {
  const added = leavesProjectAsItWas(user);
  const servers = async () => (await user.project.list("servers")).sort((a, b) => a.name.localeCompare(b.name));
  const names = async () => (await servers()).map(({ name }) => name.replace("prod-", ""));
  const next = { image: "debian-next" };

  test("each server is replaced in its zone, the new one first, within the budget, and after one question", async () => {
    const zones = { availabilityZones: ["a", "b"], workerPool: { maxUnavailable: 2 } };
    const file = { ...emptyProject, ...zones, controlPlanes: 3, workers: 3, spec: octavia };
    const [world, changed] = [await runningCloud(user, file), { ...file, ...next, flavor: "large" }];
    const [before, zonesOf] = [
      await added(),
      async () => (await servers()).map((each) => each["OS-EXT-AZ:availability_zone"]),
    ];
    const placed = await zonesOf();
    const plan = await applyAll(user, world, changed, { dryRun: true });
    expect(plan.largeRemoval).toBe(true);
    expect(plan.actions).toHaveLength(6);
    expect(plan.actions[0]).toMatchObject({
      kind: "replace-machine",
      node: "prod-control-1",
      values: [
        { path: "flavor", from: "small", to: "large" },
        { path: "image", from: "debian", to: "debian-next" },
      ],
      destroys: ["its machine", "its etcd data and snapshots"],
    });

    const [surges, addresses] = [new Set(), new Set()];
    world.onObserve = ({ nodes, cluster }) => {
      const extra = (pool) => nodes.filter(({ machine }) => machine.pool === pool).length - 3;
      surges.add(`${extra("control")} ${extra("worker")}`);
      addresses.add(cluster.api.endpoint.host);
      for (const pool of ["control", "worker"])
        expect(world.serving.filter((name) => name.includes(pool)).length).toBeGreaterThanOrEqual(3);
    };
    let questions = 0;
    await applyAll(user, world, changed, { confirm: () => ++questions > 0 });
    expect([questions, [...surges].sort(byName), addresses.size]).toEqual([1, ["0 0", "0 1", "0 2", "1 0"], 1]);
    expect(await names()).toEqual(["control", "worker"].flatMap((pool) => [1, 2, 3].map((n) => `${pool}-${n}v2`)));
    expect(await servers()).toMatchObject(Array(6).fill({ flavor: { original_name: "large" } }));
    expect([await zonesOf(), await added()]).toEqual([placed, before]);
    expect(world.members.map(({ name }) => name).sort(byName)).toEqual([1, 2, 3].map((n) => `prod-control-${n}v2`));
    expect((await applyAll(user, world, changed)).actions).toEqual([]);
  });

  test("a saved plan runs a replacement of workers, and nothing starts without consent", async () => {
    const [world, changed] = [await runningCloud(user, { workers: 2 }), { workers: 2, worker: next }];
    await expect(applyAll(user, world, changed, { confirm: () => false })).rejects.toThrow("not confirmed");
    expect(await names()).toEqual(["control-1", "worker-1", "worker-2"]);
    let saved;
    const review = (planned, state) => void (saved = savedPlanOf(planned, state, changed, {}));
    expect(await applyAll(user, world, changed, { dryRun: true, review })).toMatchObject({ largeRemoval: false });
    await applyAll(user, world, changed, { review: holdTo(saved, changed) });
    expect(await names()).toEqual(["control-1", "worker-1v2", "worker-2v2"]);
  });

  test("a new server that does not serve stops the rollout, and the old image gives it up", async () => {
    const world = Object.assign(await runningCloud(user, { workers: 2 }), { broken: /v2$/ });
    for (const run of [1, 2])
      await expect(applyAll(user, world, { workers: 2, worker: next }), `run ${run}`).rejects.toThrow("gave up");
    expect(await names()).toEqual(["control-1", "worker-1", "worker-1v2", "worker-2"]);
    expect(world.serving).toEqual(["prod-control-1", "prod-worker-1", "prod-worker-2"]);
    await applyAll(user, world, { workers: 2 });
    expect(await names()).toEqual(["control-1", "worker-1", "worker-2"]);
    expect([...world.entries.keys()].sort(byName)).toEqual(world.serving);
  });

  test("a rollout with no room for its first batch, or with no such image, is refused before anything is made", async () => {
    const file = { workers: 2, workerPool: { maxUnavailable: 2 } };
    const [world, before] = [await runningCloud(user, file), await added()];
    await withQuota(cloud, "compute", { instances: 4 }, 10);
    await expect(applyAll(user, world, { ...file, ...next })).rejects.toThrow("2 more servers with room for 1");
    await withQuota(cloud, "compute", { cores: 6 }, 20);
    const larger = { workers: 2, flavor: "large" };
    await expect(applyAll(user, world, larger)).rejects.toThrow("4 more cores with room for 3");
    await expect(applyAll(user, world, { ...file, image: "typo" })).rejects.toThrow('no image "typo"');
    expect(await added()).toEqual(before);
    await withQuota(cloud, "compute", { cores: 7 }, 20);
    await applyAll(user, world, larger);
  });

  test("a rollout that is killed at any change is finished by the next run, with no pruning", async () => {
    const file = { ...emptyProject, spec: octavia };
    const [world, before] = [await runningCloud(user, file), await added()];
    let point = 1;
    for (let round = 0; ; round++, point += cloud.stride) {
      const changed = { ...file, image: round % 2 === 0 ? "debian-next" : "debian" };
      const wasKilled = await stopAt(
        point,
        (signal) => applyAll(user, world, changed, { signal }),
        cloud.settled,
        true,
      );
      const { warnings } = await applyAll(user, world, changed);
      const now = (await servers()).map(({ name }) => name);
      expect([await added(), warnings], `after change ${point}`).toEqual([before, []]);
      expect([[...world.entries.keys()].sort(byName), world.serving.sort(byName)]).toEqual([now, now]);
      expect(await servers()).toMatchObject(Array(2).fill({ metadata: { "keeladm-image-name": changed.image } }));
      if (!wasKilled) break;
    }
    expect(point).toBeGreaterThan(15);
  });
}
