import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { render } from "../../src/index.ts";
import { kubeletArgumentsIn, replaceKubeletFlags } from "../../src/kubeadm/kubelet-flags.ts";
import { placedFile } from "../../src/resources/files/placed-files.ts";
import { formatTaint } from "../../src/spec/values.ts";
import { apply, plan, runningCluster, scheduled } from "../model/runs.ts";
import { addressOf, clusterOf, World } from "../model/world.ts";

describe("kubelet for all pools", () => {
  const kubelet = {
    extraArgs: { v: "2", "node-labels": ["a=1", "b=2"] },
    configuration: {
      maxPods: 50,
      podPidsLimit: 9,
      evictionHard: { "memory.available": "1Gi", "nodefs.available": "5%" },
    },
  };
  const own = {
    extraArgs: { v: null },
    configuration: { maxPods: 60, podPidsLimit: null, evictionHard: { "nodefs.available": null } },
  };

  test("a pool's own is merged over it, and null reaches the node's patch", () => {
    const { pools } = clusterOf({ ...new World(1, 1).file, kubelet, workerPool: { kubelet: own } });
    expect(pools.map((pool) => pool.kubelet)).toEqual([
      kubelet,
      {
        extraArgs: { "node-labels": ["a=1", "b=2"] },
        configuration: {
          maxPods: 60,
          podPidsLimit: null,
          evictionHard: { "memory.available": "1Gi", "nodefs.available": null },
        },
      },
    ]);
  });

  test("a change restarts only the kubelets that it reaches, and moving a setting there restarts none", async () => {
    const world = await runningCluster(1, 2, { workerPool: { kubelet: { configuration: { maxPods: 50 } } } });
    Object.assign(world.file, { workerPool: {}, kubelet: { configuration: { maxPods: 50 } } });
    expect((await apply(world)).done).toEqual(["update-kubelet cp-1"]);
    world.file.kubelet = kubelet;
    expect((await apply(world)).done).toEqual(["cp-1", "worker-1", "worker-2"].map((name) => `update-kubelet ${name}`));
    expect(plan(world).outline).toEqual([]);
  });

  test("a repeated flag is written, read back and taken away whole", () => {
    const file = replaceKubeletFlags('KUBELET_KUBEADM_ARGS="--own=1"', {}, kubelet.extraArgs, "1.34.3");
    expect(file).toBe('KUBELET_KUBEADM_ARGS="--own=1 --v=2 --node-labels=a=1 --node-labels=b=2"\n');
    expect(kubeletArgumentsIn(file)).toEqual({ own: "1", ...kubelet.extraArgs });
    expect(replaceKubeletFlags(file, kubelet.extraArgs, {}, "1.34.3")).toBe('KUBELET_KUBEADM_ARGS="--own=1"\n');
  });
});

describe("one host's labels and taints", () => {
  const workerPool = { labels: { disk: "hdd", rack: "1" }, taints: ["use=web:NoSchedule", "old:PreferNoSchedule"] };
  const host = (name, own) => ({ address: addressOf(name), ...own });
  const special = host("worker-1", {
    labels: { disk: "ssd", gpu: "" },
    taints: ["use=db:NoSchedule", "gpu:NoExecute"],
  });
  const merged = ["old:PreferNoSchedule", "use=db:NoSchedule", "gpu:NoExecute"];
  const marksOf = (world, name) => [world.nodes.get(name).labels, world.nodes.get(name).taints.map(formatTaint).sort()];
  const usual = [workerPool.labels, workerPool.taints.toSorted()];

  function worldWith(file) {
    const world = new World(1, file.workers.length);
    for (const name of world.file.workers) world.host(name);
    Object.assign(world.file, file);
    return world;
  }

  test("are merged over the pool's, and follow the file", async () => {
    const world = worldWith({ workerPool, workers: [special, "worker-2"] });
    await apply(world);
    expect(marksOf(world, "worker-1")).toEqual([{ disk: "ssd", rack: "1", gpu: "" }, merged.toSorted()]);
    expect(marksOf(world, "worker-2")).toEqual(usual);
    expect(plan(world).outline).toEqual([]);

    world.file.workers = ["worker-1", "worker-2"];
    expect((await apply(world)).done).toEqual(["label-node worker-1"]);
    expect(marksOf(world, "worker-1")).toEqual(usual);
  });

  test("a node registers with its taints, by keeladm and by render", () => {
    const world = worldWith({ workerPool, workers: [special] });
    const join = scheduled(world)
      .stages.flat()
      .find(({ kind }) => kind === "join-node");
    expect(join.input.kubeadm.registration.taints.map(formatTaint)).toEqual(merged);
    const { nodes, warnings } = render(clusterOf({ ...world.file, workerPool: { taints: workerPool.taints } }));
    expect(parse(nodes[1].files["kubeadm.yaml"]).nodeRegistration.taints.map(formatTaint)).toEqual(merged);
    expect(warnings).toContainEqual(expect.stringContaining("the labels of pool work are left out"));
  });

  test("do not give a host a budget of its own", async () => {
    const workers = [1, 2, 3].map((number) => host(`worker-${number}`, { labels: { number } }));
    const world = worldWith({ workers, workerPool: { maxUnavailable: 2 } });
    await apply(world);
    world.file.workerPool.kubelet = { configuration: { maxPods: 50 } };
    expect(plan(world).stages.map(({ length }) => length)).toEqual([2, 1]);
  });
});

describe("a file that restarts a component", () => {
  const fileFor = (name) => placedFile({ path: "/etc/own/a", content: "new" }, [`${name}.service`]);
  const wanting = (...files) => ({ contents: new Map([["control", { files, hooks: [] }]]) });
  const changesOf = (world, options) =>
    scheduled(world, options).stages.map((stage) =>
      stage.map(({ node, restarts, disrupts }) => [node, restarts, disrupts]),
    );
  const record = (world, name, entry) =>
    (world.host(name).placed = { entries: [entry], hashes: new Map([[entry.path, entry.sha256]]) });
  async function serving(count) {
    const world = await runningCluster(count, 0);
    for (const host of world.hosts.values()) host.listeningPorts = [22, 2381, 6443, 10_257, 10_259];
    return world;
  }

  test.each([
    ["kube-scheduler", ["kube-scheduler"], ["api"]],
    ["etcd", ["etcd", "kube-apiserver"], ["etcd", "api"]],
    ["containerd", ["containerd.service"], ["etcd", "api", "workloads"]],
  ])("takes %s on one control plane at a time, and etcd's leader last", async (name, restarts, disrupts) => {
    const changes = changesOf(await serving(3), wanting(fileFor(name)));
    expect(changes).toEqual(["cp-2", "cp-3", "cp-1"].map((node) => [[node, restarts, disrupts]]));
  });

  test.each(["etcd", "containerd"])("is refused for %s while another control plane is away", async (name) => {
    const world = await serving(3);
    world.host("cp-3").up = false;
    expect(plan(world, wanting(fileFor(name))).refusals).toContainEqual(
      expect.stringContaining("cannot be restarted in turn"),
    );
  });

  test("tries first where it failed, though the component is down there", async () => {
    const [world, file] = [await serving(3), fileFor("kube-apiserver")];
    record(world, "cp-3", { ...file, sha256: "" });
    world.host("cp-3").listeningPorts = [22];
    expect(changesOf(world, wanting(file))[0]).toEqual([["cp-3", ["kube-apiserver", "kubelet.service"], ["api"]]]);
  });

  test("restarts nothing when it goes, when it is in place, or where the component is down", async () => {
    const [world, file] = [await serving(1), fileFor("kube-apiserver")];
    record(world, "cp-1", file);
    expect(changesOf(world, wanting(file))).toEqual([]);
    expect(changesOf(world, wanting())).toEqual([[["cp-1", [], ["workloads"]]]]);
    record(world, "cp-1", { ...file, sha256: "old" });
    world.host("cp-1").listeningPorts = [22];
    expect(changesOf(world, wanting(file))).toEqual([[["cp-1", [], undefined]]]);
  });

  test("restarts containerd with no regard for a control plane that is down", async () => {
    const world = await serving(1);
    world.host("cp-1").listeningPorts = [22];
    expect(changesOf(world, wanting(fileFor("containerd")))).toEqual([
      [["cp-1", ["containerd.service"], ["workloads"]]],
    ]);
  });
});
