// The pure decisions behind `restore`, `status` and `destroy`.

import { describe, expect, test } from "vitest";
import { heartbeatAnnotation, reportAnnotation } from "../../src/node/agent-report.ts";
import { readStatus, statusOf } from "../../src/operations/status.ts";
import { hostsToReset } from "../../src/resources/membership/teardown.ts";
import { wrongBackupProblems } from "../../src/resources/recovery/restore.ts";
import { restoreWorkflow } from "../../src/resources/workflows.ts";
import { describeProblem } from "../../src/state/problem.ts";
import { newHistoryIn, plan, runningCluster } from "../model/runs.ts";
import { clusterOf, World } from "../model/world.ts";

describe("restore", () => {
  async function refusalsAfter(change) {
    const world = await runningCluster(2, 1);
    const backup = world.backup();
    world.wipe("cp-1");
    const survivor = world.host("cp-2");
    world.wipe("cp-2");
    change({ world, backup: backup.manifest, survivor });
    const wrong = wrongBackupProblems(clusterOf(world.file), backup.manifest);
    const workflow = restoreWorkflow(backup, "", newHistoryIn(world));
    return (wrong.length > 0 ? wrong : plan(world, { workflow }).problems).map(describeProblem);
  }

  test("goes onto wiped control planes, on new addresses too", async () => {
    expect(await refusalsAfter(() => {})).toEqual([]);
    expect(await refusalsAfter(({ world }) => (world.file.controlPlanes = ["cp-7"]))).toEqual([]);
  });

  test.each([
    ["the backup is of the cluster test, not of prod", ({ backup }) => (backup.clusterName = "test")],
    ["another cluster that is also named prod", ({ backup }) => (backup.clusterUid = "other")],
    ["the backup was taken on Kubernetes 1.33.4", ({ world }) => (world.file.kubernetes.version = "1.34.3")],
    [
      "differs from the backup in networking.podSubnet",
      ({ world }) => (world.file.network = { podCIDRs: ["10.8.0.0/16"] }),
    ],
    ["cp-2 still holds an etcd member", ({ world, survivor }) => Object.assign(world.host("cp-2"), survivor)],
    ["no route to host", ({ world }) => (world.host("cp-2").up = false)],
    ["cp-1 (192.0.2.11): it has 1 CPU", ({ world }) => (world.host("cp-1").cpus = 1)],
  ])("refuses with: %s", async (message, change) => {
    expect(await refusalsAfter(change)).toEqual([expect.stringContaining(message)]);
  });
});

describe("status", () => {
  test("of a healthy cluster", async () => {
    expect(statusOf((await runningCluster(3, 1)).observe())).toMatchObject({
      healthy: true,
      etcd: { failuresTolerated: 1 },
      nodes: [
        { name: "cp-1", role: "control-plane", address: "192.0.2.11", ready: true, certificateDaysLeft: 365 },
        { name: "cp-2" },
        { name: "cp-3" },
        { name: "worker-1", role: "worker", version: "1.33.4", certificateDaysLeft: null },
      ],
    });
  });

  test("with the first control plane dead, it comes through another", async () => {
    const world = await runningCluster(3, 0);
    world.host("cp-1").up = false;
    expect(statusOf(world.observe())).toMatchObject({
      healthy: false,
      apiAnswers: true,
      problems: ["no route to host", "it is not Ready", "its etcd member is not healthy"].map((message) => ({
        host: "cp-1",
        message,
      })),
      etcd: { failuresTolerated: 0 },
    });
  });

  test("counts an agent as alive by the heartbeat on its node's Lease", async () => {
    const state = (await runningCluster(1, 1)).observe();
    // A new node counts as alive with no heartbeat.
    const old = { createdAt: new Date(0).toISOString(), annotations: { [reportAnnotation]: "{}" } };
    for (const { kube } of state.nodes) Object.assign(kube, old);
    const annotations = { [heartbeatAnnotation]: new Date(state.nodes[0].facts.time).toISOString() };
    const api = { list: async (_, pick) => ({ items: [pick({ metadata: { name: "worker-1", annotations } })] }) };
    const { nodes } = await readStatus({ controlPlane: { reach: async () => ({ api }) } }, state);
    expect(nodes.map(({ agent }) => agent.alive)).toEqual([false, true]);
  });

  test("shows a node that keeladm does not manage", async () => {
    const world = await runningCluster(1, 2);
    world.entries.delete("worker-2");
    world.unlist("worker-2");
    expect(statusOf(world.observe()).nodes.at(-1)).toMatchObject({ name: "worker-2", pool: null, ready: true });
  });

  test("tells a cluster that does not exist from one that does not answer", () => {
    const world = new World(1, 0);
    expect(statusOf(world.observe()).problems).toEqual([{ message: "the cluster does not exist yet" }]);
    world.host("cp-1").up = false;
    expect(statusOf(world.observe()).problems).toContainEqual({ message: "the API does not answer" });
  });
});

test("destroy resets stamped hosts, and those that have left the file if they are the machines on record", async () => {
  const world = await runningCluster(1, 5);
  world.unlist("worker-3", "worker-4", "worker-5");
  world.wipe("worker-2");
  world.giveAway("worker-4");
  world.host("worker-5").machineId = "a clone";
  expect(hostsToReset(world.observe()).map(({ name }) => name)).toEqual(["cp-1", "worker-1", "worker-3"]);
});
