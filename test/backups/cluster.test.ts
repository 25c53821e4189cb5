import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { statusOf } from "../../src/operations/status.ts";
import { anySize, expectToMatchFile, settings } from "../model/histories.ts";
import { apply, plan, restore, runningCluster } from "../model/runs.ts";
import { now, World } from "../model/world.ts";

const hour = 3_600_000;
const place = { endpoint: "https://s3.example.com", bucket: "k8s" };
const backups = {
  recipients: ["age16vwfwpff5er9sc8t5lufjvqa6u474sltk8432qdjqmn40t3t2g7sf3e2lq"],
  s3: { ...place, accessKey: { fromEnv: "A" }, secretKey: { fromEnv: "B" } },
};
const storeWith = (secretKey) => ({ backups: { access: { ...place, accessKey: "ACCESS", secretKey }, prefix: "" } });

async function sendingCluster() {
  const world = new World(3, 1);
  world.file.backups = backups;
  await apply(world, storeWith("first"));
  return world;
}

describe("backups to S3", () => {
  test("are set up on the control planes alone, and again for a new key, which no plan shows", async () => {
    const world = await sendingCluster();
    expect(world.listedHosts.map(({ sender }) => sender !== undefined)).toEqual([true, true, true, false]);
    expect(plan(world, storeWith("first")).outline).toEqual([]);
    const { outline, actions } = plan(world, storeWith("second"));
    expect(outline).toEqual(["configure-backups cp-1, configure-backups cp-2, configure-backups cp-3"]);
    expect(JSON.stringify(actions)).not.toMatch(/second|ACCESS/);
  });

  test("end only with consent", async () => {
    const world = await sendingCluster();
    delete world.file.backups;
    expect((await apply(world, { confirm: () => false })).outcome).toBe("refused");
    expect((await apply(world)).done).toEqual(world.file.controlPlanes.map((name) => `stop-backups ${name}`));
  });

  test("whose keys are not at hand hold no rescue up", async () => {
    const { refusals, warnings } = plan(await sendingCluster(), { backups: { unreadable: "A is not set" } });
    expect([refusals, warnings]).toEqual([[], [expect.stringContaining("A is not set")]]);
  });

  test("show in the status: the newest that any control plane knows, by the store's clock", async () => {
    const world = await sendingCluster();
    const report = (name, hours, more = {}) =>
      (world.host(name).sender.report = {
        newest: { name: `${hours} old`, time: now - hours * hour, bytes: 1 },
        clockOffset: 0,
        ...more,
      });
    expect(statusOf(world.observe())).toMatchObject({ healthy: true, backups: { last: null } });
    world.host("cp-1").sender.since = now - 10 * hour;
    expect(statusOf(world.observe()).problems).toEqual([{ message: expect.stringMatching(/overdue.*none yet/) }]);
    report("cp-1", 14, { failure: "the store is full" });
    report("cp-2", 8);
    expect(statusOf(world.observe())).toMatchObject({ healthy: true, backups: { last: { name: "8 old" } } });
    report("cp-2", 8, { clockOffset: 2 * hour });
    expect(statusOf(world.observe()).problems).toEqual([
      { message: expect.stringMatching(/overdue.*the store is full/) },
    ]);
  });
});

describe("a restore in place", () => {
  const inPlace = { inPlace: true };

  test("however it is killed, and with whatever nodes came and went, ends in the backup's cluster with the present one saved", async () => {
    const kills = fc.array(fc.tuple(fc.noBias(fc.nat(45)), fc.boolean()), { maxLength: 3 });
    const property = fc.asyncProperty(anySize, anySize, kills, async (before, after, attempts) => {
      const world = await runningCluster(...before);
      const [backup, { uid }] = [world.backup(), world.record];
      world.file = new World(...after).file;
      await apply(world, { prune: true });
      world.nodes.get("cp-1").labels.present = "yes";
      for (const [killAfter, appliesNext] of attempts) {
        await restore(world, backup, { ...inPlace, killAfter });
        // An operator who runs the wrong command must at worst be refused.
        if (appliesNext) await apply(world);
        expect(world.keys).toBe(backup.keys);
      }
      expect(await restore(world, backup, inPlace)).toMatchObject({ outcome: "converged" });
      await apply(world, { prune: true });
      expectToMatchFile(world);
      expect([world.record.uid, world.nodes.get("cp-1").labels.present]).toEqual([uid, undefined]);
      const [saved] = world.listedHosts.flatMap(({ snapshots }) => snapshots);
      expect(saved.backup.data.nodes.get("cp-1").labels.present).toBe("yes");
    });
    await fc.assert(property, { ...settings, numRuns: Math.ceil(settings.numRuns / 2) });
  });

  test("is refused for another cluster's backup, and for a silent or unlisted control plane", async () => {
    const cases = [
      [(_, backup) => (backup.manifest.clusterUid = "other"), "another cluster that is also named"],
      [(world) => (world.host("cp-3").up = false), "no route to host"],
      [(world) => world.unlist("cp-3"), "still answers"],
    ];
    for (const [spoil, cause] of cases) {
      const world = await runningCluster(3, 1);
      const backup = world.backup();
      spoil(world, backup);
      const { done, refusals } = await restore(world, backup, inPlace);
      expect([done, refusals.join()]).toEqual([[], expect.stringContaining(cause)]);
    }
  });

  test("stops no control plane while one of them has no room for the backup", async () => {
    const world = await runningCluster(3, 0);
    world.host("cp-3").isFull = true;
    expect((await restore(world, world.backup(), inPlace)).outcome).toBe("failed");
    expectToMatchFile(world);
  });

  test("takes an upgrade back, on the workers too", async () => {
    const world = await runningCluster(3, 2);
    const backup = world.backup();
    world.file.kubernetes.version = "1.34.3";
    await apply(world);
    world.file.kubernetes.version = "1.33.4";
    expect((await restore(world, backup, inPlace)).outcome).toBe("converged");
    expectToMatchFile(world);
  });

  test("works on a cluster that has lost its quorum", async () => {
    const world = await runningCluster(3, 1);
    const backup = world.backup();
    for (const name of ["cp-1", "cp-2"]) world.host(name).hasEtcdData = false;
    expect((await restore(world, backup, inPlace)).outcome).toBe("converged");
    expectToMatchFile(world);
  });
});
