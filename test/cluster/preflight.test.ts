import { describe, expect, test } from "vitest";
import { plan, runningCluster } from "../model/runs.ts";
import { addressOf, World } from "../model/world.ts";

const minutes = 60_000;

/** Three control planes and a worker that are yet to be made a cluster, with these facts by host. */
function hostsWith(facts) {
  const world = new World(3, 1);
  for (const [name, changed] of Object.entries(facts)) Object.assign(world.host(name), changed);
  return world;
}

test("every problem on every host is reported in one go, and nothing is planned", () => {
  const { refusals, stages } = plan(
    hostsWith({
      "cp-1": { selinuxEnforcing: true, cpus: 1 },
      "cp-2": { systemd: false, memoryMiB: 1024 },
      "cp-3": { up: false },
      "worker-1": { missingPrograms: ["ctr"] },
    }),
  );
  expect(stages).toEqual([]);
  expect(refusals).toEqual([
    "192.0.2.13: no route to host",
    expect.stringMatching(/^cp-1: SELinux is enforcing/),
    "cp-1: it has 1 CPU, and a control plane needs 2",
    "cp-2: it does not run systemd",
    "cp-2: it has 1024 MiB of memory, and a control plane needs 1700",
    "worker-1: these programs are not installed: ctr",
  ]);
});

describe("names", () => {
  test.each([
    ["ubuntu", "ubuntu", "ubuntu"],
    ["ubuntu", "Ubuntu", "UBUNTU"],
  ])("hosts called %s, %s and %s are all named", (...hostNames) => {
    const world = hostsWith(Object.fromEntries(hostNames.map((hostName, index) => [`cp-${index + 1}`, { hostName }])));
    expect(plan(world).refusals).toEqual(["192.0.2.11, 192.0.2.12, 192.0.2.13 would all be the node ubuntu"]);
  });

  test("NUC-1 becomes nuc-1", () => {
    expect(plan(hostsWith({ "worker-1": { hostName: "NUC-1" } })).outline.join()).toContain("join-node nuc-1");
  });

  test("one that Kubernetes would refuse is caught, and a name in the file repairs it", () => {
    const world = hostsWith({ "worker-1": { hostName: "my_host" } });
    expect(plan(world).refusals).toEqual([expect.stringContaining('"my_host" cannot name a node')]);
    world.file.workers = [{ address: addressOf("worker-1"), name: "mine" }];
    expect(plan(world).outline.join()).toContain("join-node mine");
  });

  test("a node keeps its name when its host's changes", async () => {
    const world = await runningCluster(1, 1);
    world.host("worker-1").hostName = "renamed";
    expect(plan(world)).toMatchObject({ stages: [], problems: [] });
  });
});

describe("clocks", () => {
  test("one that is 10 min behind is named", () => {
    expect(plan(hostsWith({ "cp-2": { clockOffset: -10 * minutes } })).refusals).toEqual([
      expect.stringMatching(/^cp-2: its clock is 10 min behind the others/),
    ]);
  });

  test("when the operator's is the wrong one, no host is blamed", () => {
    const ahead = { clockOffset: 10 * minutes };
    const world = hostsWith({ "cp-1": ahead, "cp-2": ahead, "cp-3": ahead, "worker-1": ahead });
    expect(plan(world).refusals).toEqual([]);
    world.host("cp-3").clockOffset = 0;
    expect(plan(world).refusals).toEqual([expect.stringMatching(/^cp-3: its clock is 10 min behind/)]);
  });

  test("with no node to join, a wrong one is only a warning", async () => {
    const world = await runningCluster(1, 1);
    world.host("worker-1").clockOffset = 45_000;
    expect(plan(world)).toMatchObject({ problems: [], warnings: [expect.stringContaining("45 s ahead")] });
  });
});

test("only the ports that a host's role needs must be free", () => {
  const busy = { listeningPorts: [80, 2379, 7445, 10250] };
  expect(plan(hostsWith({ "cp-1": busy, "worker-1": busy })).refusals).toEqual([
    "cp-1: another program listens on port 10250, 2379, 7445",
    "worker-1: another program listens on port 10250, 7445",
  ]);
});

test("clones, and an address inside the pods' range, are caught", () => {
  const world = hostsWith({ "cp-1": { machineId: "same" }, "cp-2": { machineId: "same" } });
  world.file.workers = [{ address: "worker.example.com" }];
  world.hosts.set("worker.example.com", world.host("worker-1"));
  Object.assign(world.host("worker-1"), {
    defaultAddresses: ["10.244.0.5"],
    networks: [{ address: "10.244.0.5", cidr: "10.244.0.5/24", interface: "eth0" }],
  });
  expect(plan(world).refusals).toEqual([
    expect.stringContaining("192.0.2.11, 192.0.2.12 have the same /etc/machine-id"),
    expect.stringContaining("lies inside the cluster's own range 10.244.0.0/16"),
    expect.stringContaining("needs all nodes on one segment"),
  ]);
});
