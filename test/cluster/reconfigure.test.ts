import { describe, expect, test } from "vitest";
import { apply, killedWhen, plainAction, plan, runningCluster } from "../model/runs.ts";
import { addressOf, day, now } from "../model/world.ts";

function withEtcdFlag(world) {
  world.file.kubernetes.etcd = { extraArgs: { "snapshot-count": "5000" } };
  return world;
}

describe("a changed setting", () => {
  test("shows its old and new value and what restarts, one control plane at a time", async () => {
    const world = await runningCluster(3, 1, {
      kubernetes: { version: "1.33.4", scheduler: { extraArgs: { v: "2" } } },
    });
    world.file.kubernetes.scheduler.extraArgs.v = "4";
    const values = [{ path: "scheduler.extraArgs.v", from: "2", to: "4" }];
    const update = { values, restarts: ["kube-scheduler"], destroys: [], impact: "restart" };
    expect(plan(world).stages).toMatchObject([[update], [update], [update], [{ kind: "configure-cluster" }]]);
  });

  test("of etcd also restarts the API server beside it", async () => {
    expect(plan(withEtcdFlag(await runningCluster(1, 0))).actions[0].reason).toBe(
      "its settings have changed; etcd.local.extraArgs.snapshot-count: (unset) → 5000; restarts etcd, kube-apiserver",
    );
  });

  test("of the certificate's names restarts nothing, and needs no confirmation", async () => {
    const world = await runningCluster(1, 0);
    world.file.api = { extraSANs: ["api.example.com"] };
    const [{ kind, values, restarts, impact }] = plan(world).actions;
    expect([kind, restarts, impact]).toEqual(["update-control-plane", [], undefined]);
    expect(values).toEqual([{ path: "apiServer.certSANs", from: null, to: '["api.example.com"]' }]);
  });

  test("of a pool's kubelets restarts only those", async () => {
    const world = await runningCluster(1, 1);
    world.file.workerPool = { kubelet: { configuration: { maxPods: 200 } } };
    expect(plan(world).actions).toMatchObject([
      { node: "worker-1", values: [{ path: "configuration.maxPods", from: null, to: "200" }], restarts: ["kubelet"] },
    ]);
  });

  test("that is fixed at creation is refused", async () => {
    const world = await runningCluster(1, 0);
    world.file.network = { serviceCIDRs: ["10.97.0.0/16"], cni: "none" };
    expect(plan(world).refusals).toEqual([
      "this cannot be changed in a running cluster: networking.serviceSubnet: 10.96.0.0/16 → 10.97.0.0/16",
      "this cannot be changed in a running cluster: cni: bridge → none",
    ]);
  });
});

describe("repair", () => {
  test("a stopped kubelet shows with its reason", async () => {
    const world = await runningCluster(1, 1);
    const host = world.host("worker-1");
    host.activeUnits = host.activeUnits.filter((unit) => unit !== "kubelet.service");
    expect(plan(world).actions[0]).toEqual(
      plainAction("services", "start-services", "worker-1", "not running: kubelet.service"),
    );
  });

  test.each([
    ["a control plane joins", (world) => world.file.controlPlanes.push("cp-4")],
    ["another is pruned", (world) => world.unlist("cp-3")],
  ])("an etcd that a killed run left stopped is repaired before %s", async (_, edit) => {
    const world = await killedWhen(
      async () => withEtcdFlag(await runningCluster(3, 0)),
      (each) => !each.host("cp-2").manifests.includes("etcd"),
    );
    edit(world);
    expect(await apply(world, { prune: true })).toMatchObject({ outcome: "converged" });
  });

  test("a deleted Node registers again only once the API server in its balancer is back", async () => {
    const world = await runningCluster(2, 1);
    world.host("cp-2").manifests = ["etcd"];
    world.host("worker-1").backends = [addressOf("cp-2")];
    world.nodes.delete("worker-1");
    expect((await apply(world)).done).toEqual(["update-control-plane cp-2", "start-services worker-1"]);
  });

  test("beside a dead member, a missing manifest is put back only if etcd keeps running", async () => {
    const world = await runningCluster(3, 0);
    world.host("cp-3").up = false;
    world.host("cp-2").manifests = ["etcd", "kube-apiserver"];
    expect(plan(world).outline).toEqual(["update-control-plane cp-2"]);
    world.host("cp-2").manifests = ["etcd"];
    expect(plan(withEtcdFlag(world))).toMatchObject({ stages: [], problems: [{ unsafe: true }] });
  });

  test("with every API server gone, etcd's members are still restarted in turn", async () => {
    const world = withEtcdFlag(await runningCluster(3, 0));
    for (const host of world.hosts.values()) host.manifests = ["etcd"];
    expect((await apply(world)).outcome).toBe("converged");
  });

  test("control planes that never finished joining do not count towards a lost quorum", async () => {
    const world = await runningCluster(1, 0);
    world.file.controlPlanes.push("cp-2");
    while (!world.host("cp-2").keys) await apply(world, { killAfter: 3 });
    world.host("cp-1").activeUnits = [];
    expect((await apply(world)).outcome).toBe("converged");
  });

  test("certificates near their end are renewed in turn, and expired ones at once", async () => {
    const world = await runningCluster(2, 0);
    const outlineAfter = (days) => {
      for (const host of world.hosts.values()) host.time = now + days * day;
      return plan(world).outline;
    };
    expect(outlineAfter(200)).toEqual([]);
    expect(outlineAfter(300)).toEqual(["renew-certificates cp-1", "renew-certificates cp-2"]);
    expect(outlineAfter(400)).toEqual([
      "renew-kubelet-certificate cp-1, renew-kubelet-certificate cp-2",
      "renew-certificates cp-1, renew-certificates cp-2",
    ]);
  });
});

describe("labels and taints", () => {
  const marked = () =>
    runningCluster(1, 1, { workerPool: { labels: { disk: "ssd", rack: "" }, taints: ["team=a:NoSchedule"] } });

  test("a change shows the old and the new", async () => {
    const world = await marked();
    world.file.workerPool = { labels: { disk: "hdd", zone: "b" }, taints: ["team=b:NoSchedule"] };
    const [{ reason, impact }] = plan(world).actions;
    expect(impact).toBeUndefined();
    expect(reason.split("; ").slice(1)).toEqual([
      "label disk: ssd → hdd",
      "label zone: (unset) → b",
      'label rack: "" → (unset)',
      "taint team:NoSchedule: a → b",
    ]);
  });

  test("only keeladm's own are taken off", async () => {
    const world = await marked();
    const node = world.nodes.get("worker-1");
    const theirs = { key: "team", value: "x", effect: "NoExecute" };
    Object.assign(node, { labels: { ...node.labels, theirs: "yes" }, taints: [...node.taints, theirs] });
    world.file.workerPool = {};
    await apply(world);
    expect([node.labels, node.taints, node.annotations]).toEqual([{ theirs: "yes" }, [theirs], {}]);
  });

  test("a taint that evicts pods must be confirmed", async () => {
    const world = await marked();
    world.file.workerPool.taints.push("leave:NoExecute");
    expect(plan(world).actions).toMatchObject([{ kind: "label-node", impact: "remove" }]);
  });
});
