import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { manifestPath } from "../../src/kubeadm/paths.ts";
import { statusOf } from "../../src/operations/status.ts";
import { syncTimeIn } from "../../src/resources/preflight/etcd-disk.ts";
import { defragWorkflow, patchWorkflow, rebootWorkflow, requiredRebootsWorkflow } from "../../src/resources/upkeep.ts";
import { runWorkflow } from "../model/driver.ts";
import { drift, podWith } from "../model/histories.ts";
import { apply, plan, runningCluster } from "../model/runs.ts";
import { finishBoot } from "../model/upkeep.ts";
import { day, now } from "../model/world.ts";

const all = { pools: [], nodes: [], seconds: 900 };
const reboot = (world, options = {}, request = {}, time = now) =>
  runWorkflow(world, rebootWorkflow({ ...all, ...request }, time), options);
const sorted = (names) => [...names].sort((a, b) => a.localeCompare(b));
const leaderOf = (world) => world.members.find(({ id }) => id === world.leader).name;
const cordoned = (world) => [...world.nodes.values()].flatMap(({ name, unschedulable }) => (unschedulable ? name : []));

describe("reboot", () => {
  test("takes control planes one at a time with etcd's leader last, and then the workers within their budget", async () => {
    const world = await runningCluster(3, 4, { workerPool: { maxUnavailable: 2 } });
    const leader = leaderOf(world);
    const { outline } = plan(world, { workflow: rebootWorkflow(all, now) });
    expect(outline.filter((stage) => stage.startsWith("reboot-host")).slice(2)).toEqual([
      `reboot-host ${leader}`,
      "reboot-host worker-1, reboot-host worker-2",
      "reboot-host worker-3, reboot-host worker-4",
    ]);
    expect((await reboot(world)).outcome).toBe("converged");
    expect([world.boots.length, world.boots[2], cordoned(world), world.rebootRequest]).toEqual([
      7,
      leader,
      [],
      undefined,
    ]);
  });

  test("that is killed anywhere goes on, and reboots each host once", async () => {
    await fc.assert(
      fc.asyncProperty(
        fc.constantFrom(1, 2, 3),
        fc.nat(3),
        fc.array(fc.nat(12), { maxLength: 4 }),
        async (controlPlanes, workers, kills) => {
          const world = await runningCluster(controlPlanes, workers);
          let outcome;
          for (const killAfter of [...kills, Infinity]) {
            // With no quorum there is no API to go on from, so the user waits for the host.
            if (!world.hasQuorum) for (const host of world.hosts.values()) finishBoot(world, host);
            if (outcome !== "converged") ({ outcome } = await reboot(world, { killAfter }));
          }
          expect([outcome, sorted(world.boots), cordoned(world)]).toEqual([
            "converged",
            sorted(world.nodes.keys()),
            [],
          ]);
        },
      ),
      { seed: 16, numRuns: 150 },
    );
  });

  test("stops at a host that does not come back, and so does the next run", async () => {
    const world = await runningCluster(1, 3);
    world.host("worker-2").neverBoots = true;
    expect((await reboot(world)).outcome).toBe("failed");
    expect(await reboot(world)).toEqual({ outcome: "failed", done: ["await-reboot worker-2"] });
    expect([world.boots, cordoned(world)]).toEqual([["cp-1", "worker-1", "worker-2"], ["worker-2"]]);
  });

  test("starts over once the list of a run that was given up is a day old", async () => {
    const world = await runningCluster(1, 1);
    await reboot(world, { killAfter: 8 });
    expect(world.boots).toEqual(["cp-1"]);
    await reboot(world, {}, {}, now + 2 * day);
    expect(sorted(world.boots)).toEqual(["cp-1", "cp-1", "worker-1"]);
  });

  test("leaves the control planes alone while one is down, and takes only the nodes that are named", async () => {
    const world = await runningCluster(3, 2);
    world.host("cp-2").up = false;
    expect(await reboot(world)).toMatchObject({ outcome: "refused", done: [] });
    await reboot(world, {}, { nodes: ["192.0.2.102"] });
    expect(world.boots).toEqual(["worker-2"]);
    expect((await reboot(world, {}, { nodes: ["worker-9"] })).refusals.join()).toContain('no node "worker-9"');
  });

  test("keeps a cordon that an administrator has set", async () => {
    const world = await runningCluster(1, 2);
    world.nodes.get("worker-1").unschedulable = true;
    await reboot(world);
    expect(cordoned(world)).toEqual(["worker-1"]);
  });

  test("--if-required takes only the hosts whose packages ask for it", async () => {
    const world = await runningCluster(3, 2);
    for (const name of ["cp-2", "worker-2"]) world.host(name).newerThanBoot = ["/boot/vmlinuz"];
    await runWorkflow(world, requiredRebootsWorkflow(all));
    expect(world.boots).toEqual(["cp-2", "worker-2"]);
  });
});

test("patch asks once, and has each host back on its new packages before the next gets them", async () => {
  const world = await runningCluster(1, 3);
  for (const name of ["cp-1", "worker-2"]) world.host(name).hasNewKernel = true;
  world.host("worker-2").newerThanBoot = ["/run/reboot-required"];
  let asked = 0;
  const { done } = await runWorkflow(world, patchWorkflow(all), { confirm: () => ++asked > 0 });
  const rebooted = (name) => ["drain-node", "reboot-host", "uncordon-node"].map((kind) => `${kind} ${name}`);
  expect([asked, done]).toEqual([
    1,
    [
      "patch-host cp-1",
      ...rebooted("cp-1"),
      "patch-host worker-1",
      "patch-host worker-2",
      ...rebooted("worker-2"),
      "patch-host worker-3",
    ],
  ]);
});

describe("etcd", () => {
  async function full() {
    const world = await runningCluster(3, 0);
    for (const member of world.members) member.fault = "NOSPACE";
    return world;
  }

  test("that is full is unhealthy, and gets its space back before anything else is done to it", async () => {
    const world = await full();
    expect(statusOf(world.observe()).problems[0].message).toContain("NOSPACE");
    world.unlist("cp-1");
    const { outcome, done } = await apply(world, { prune: true });
    expect([outcome, done[0]]).toEqual(["converged", "reclaim-etcd-space"]);
  });

  test("that is full of objects takes the file's larger quota, a member at a time, wherever the run is killed", async () => {
    for (let killAfter = 0; killAfter < 12; killAfter++) {
      const world = Object.assign(await full(), { liveBytes: 3e9 });
      expect((await apply(world)).outcome).toBe("failed");
      world.file.kubernetes.etcd = { extraArgs: { "quota-backend-bytes": "4000000000" } };
      await apply(world, { killAfter });
      expect((await apply(world)).outcome).toBe("converged");
      expect(statusOf(world.observe()).healthy).toBe(true);
    }
  });

  test("keeps a larger quota that was set by hand, and shows the edits that a still larger one drops", async () => {
    const world = await full();
    drift(
      world.host("cp-1"),
      manifestPath("etcd"),
      podWith("--quota-backend-bytes=5000000000", "--heartbeat-interval=500"),
      podWith(),
    );
    const raised = (bytes) => {
      world.file.kubernetes.etcd = { extraArgs: { "quota-backend-bytes": bytes } };
      return plan(world).actions.find(({ kind, node }) => kind === "raise-etcd-quota" && node === "cp-1")?.values;
    };
    expect(raised("4000000000")).toBeUndefined();
    expect(raised("6000000000")).toEqual([
      { path: "quota-backend-bytes", from: "5000000000", to: "6000000000" },
      { path: "etcd.yaml --heartbeat-interval", from: "500", to: null },
    ]);
  });

  test("defrag takes the leader last, passes over a member with nothing to gain, and keeps the quorum", async () => {
    const world = await runningCluster(3, 0);
    for (const member of world.members) member.store = { bytes: 1000, usedBytes: member.name === "cp-3" ? 990 : 400 };
    const { manifests } = world.host("cp-3");
    world.host("cp-3").manifests = [];
    expect(await runWorkflow(world, defragWorkflow)).toMatchObject({ outcome: "refused", done: [] });
    world.host("cp-3").manifests = manifests;
    expect(leaderOf(world)).toBe("cp-1");
    expect((await runWorkflow(world, defragWorkflow)).done).toEqual(["defragment-etcd cp-2", "defragment-etcd cp-1"]);
  });

  test("a disk is judged by its median round", () => {
    expect(syncTimeIn("0.004\n2.1\n8.1e-05\n0.002\n0.9\n")).toBe(1);
    expect(syncTimeIn("")).toBe(0);
  });
});
