// The node is the truth: what has been changed past keeladm shows in the plan. test/e2e/drift.test.ts tries it on real hosts.
import { describe, expect, test } from "vitest";
import { kubeadmPaths, manifestPath } from "../../src/kubeadm/paths.ts";
import { runningProbe } from "../../src/resources/software/running.ts";
import { drift, podWith } from "../model/histories.ts";
import { apply, olderCluster, plan, runningCluster } from "../model/runs.ts";

const apiServer = manifestPath("kube-apiserver");
const refusal = (text) => [expect.stringContaining(text)];

describe("a kubelet of another version than the file's", () => {
  test("is drained and replaced, whatever its record says", async () => {
    const world = await runningCluster(1, 1);
    world.host("worker-1").versions.kubelet = "1.32.0";
    expect(plan(world).actions.find(({ kind }) => kind === "update-kubelet").values).toEqual([
      { path: "version", from: "1.32.0", to: "1.33.4" },
    ]);
    expect((await apply(world)).done).toEqual(
      ["stage-artifacts", "drain-node", "update-kubelet", "uncordon-node"].map((kind) => `${kind} worker-1`),
    );
  });

  test("that is installed and has yet to start is replaced with no drain", async () => {
    const world = await runningCluster(1, 1);
    const state = world.observe();
    state.workers[0].facts.kubeletVersions = { running: "1.33.4", installed: "1.34.3" };
    expect(plan(world, { state }).stages).toMatchObject([
      [{ kind: "stage-artifacts" }],
      [{ kind: "update-kubelet", values: [{ path: "installed", from: "1.34.3", to: "1.33.4" }] }],
    ]);
  });
});

describe("the kubelet's files", () => {
  async function withFile(path, content, baseline, file = {}) {
    const world = await runningCluster(1, 1, file);
    drift(world.host("worker-1"), path, content, baseline);
    return world;
  }
  const flags = (words) => `KUBELET_KUBEADM_ARGS="${words}"\n`;

  test.each([
    [
      kubeadmPaths.kubeletConfig,
      "maxPods: 5",
      "port: 1",
      [
        ["configuration.maxPods", "5", null],
        ["configuration.port", null, "1"],
      ],
    ],
    [
      kubeadmPaths.kubeletFlags,
      flags("--node-ip=192.0.2.101 --v 9"),
      flags("--node-ip=192.0.2.101"),
      [["extraArgs.v", "9", null]],
    ],
  ])("an edit to %s is shown, and undone once that is confirmed", async (path, content, baseline, values) => {
    const world = await withFile(path, content, baseline);
    expect(plan(world).actions).toMatchObject([
      { values: values.map(([name, from, to]) => ({ path: name, from, to })), impact: "restart" },
    ]);
    expect((await apply(world, { confirm: () => false })).outcome).toBe("refused");
    expect((await apply(world)).done).toEqual(["restore-kubelet worker-1"]);
  });

  test("a comment is no edit", async () => {
    expect(plan(await withFile(kubeadmPaths.kubeletConfig, "# mine\nport: 1", "port: 1")).actions).toEqual([]);
  });

  test("one that is lost comes back with no restart", async () => {
    const [{ kind, impact }] = plan(await withFile(kubeadmPaths.kubeletConfig, "", "port: 1")).actions;
    expect([kind, impact]).toEqual(["restore-kubelet", undefined]);
  });

  test.each([
    ["maxPods: 50\nsyncFrequency: 1m0s\nport: 1", ["record-baseline worker-1"]],
    ["maxPods: 5\nsyncFrequency: 1m0s", ["update-kubelet worker-1"]],
  ])("with no baseline, %j is held against the cluster file", async (content, done) => {
    const workerPool = { kubelet: { configuration: { maxPods: 50, syncFrequency: "1m", failSwapOn: false } } };
    expect((await apply(await withFile(kubeadmPaths.kubeletConfig, content, "", { workerPool }))).done).toEqual(done);
  });

  test.each([
    ["--v=2", "--v=2", [], []],
    ["--v=2", "--v=9", ["--v"], []],
    ["--v=2", "--v=2 --v=9", [], ["--v"]],
    ['--labels=\\"a\\"', "--labels=a", [], []],
  ])("a file with %s and a process with %s", (inFile, given, unread, overridden) => {
    const words = `--node-ip=192.0.2.1 ${given}`.split(" ").map((word) => `word ${word}`);
    const facts = runningProbe.parse(() => [...words, `flags ${flags(`--node-ip=192.0.2.1 ${inFile}`)}`].join("\n"));
    expect(
      [facts.unreadKubeletFlags, facts.overriddenKubeletFlags].map((list) => list.map(({ path }) => path)),
    ).toEqual([unread, overridden]);
  });
});

describe("a manifest that was edited by hand", () => {
  async function edited(flag, { adopted = false, count = 1, extraArgs = {} } = {}) {
    const world = await olderCluster(count, 0, { apiServer: { extraArgs } });
    const host = world.host("cp-1");
    host.identity = { ...host.identity, adopted };
    await apply(world);
    drift(host, apiServer, podWith(flag), podWith(...Object.entries(extraArgs).map((pair) => `--${pair.join("=")}`)));
    return world;
  }

  test("is written anew, and only its component restarts", async () => {
    const world = await edited("--profiling=false", { count: 3 });
    const values = [{ path: "kube-apiserver.yaml --profiling", from: "false", to: null }];
    expect(plan(world).actions).toMatchObject([{ node: "cp-1", values, restarts: ["kube-apiserver"] }]);
    expect((await apply(world)).done).toEqual(["update-control-plane cp-1"]);
  });

  test("does not show a sidecar's password", async () => {
    const world = await runningCluster(1, 0);
    const containers = [{ command: ["program"] }, { name: "audit", args: ["--password", "hunter2"] }];
    drift(world.host("cp-1"), apiServer, JSON.stringify({ spec: { containers } }), podWith());
    expect(plan(world).actions[0].values).toEqual([
      { path: "kube-apiserver.yaml sidecars.audit.args", from: '["--password","[removed]"]', to: null },
    ]);
  });

  test("is repaired with no API, since it may be the cause", async () => {
    const world = await edited("--no-such-flag=1");
    const state = { ...world.observe(), api: undefined };
    expect(plan(world, { state }).outline).toEqual(["update-control-plane cp-1", "await-api"]);
  });

  test("on an adopted node stays until its next change, unless it goes against the file", async () => {
    const world = await edited("--profiling=false", { adopted: true });
    expect(plan(world)).toMatchObject({ actions: [], warnings: refusal("--profiling") });
    world.file.kubernetes.apiServer = { extraArgs: { "event-ttl": "2h" } };
    expect(plan(world).actions[0].reason).toContain("kube-apiserver.yaml --profiling: false → (unset)");
    expect(plan(await edited("--v=9", { adopted: true, extraArgs: { v: "2" } })).outline).toEqual([
      "update-control-plane cp-1",
    ]);
  });

  test("keeps the key of the Secrets, and holds up only a change that would drop it", async () => {
    const world = await edited("--encryption-provider-config=/etc/key");
    expect(plan(world)).toMatchObject({ actions: [], refusals: [], warnings: refusal("--encryption-provider-config") });
    world.file.kubernetes.apiServer = { extraArgs: { "event-ttl": "2h" } };
    expect(plan(world).refusals).toEqual(refusal("no Secret could be read"));
    world.file.kubernetes.apiServer.extraArgs["encryption-provider-config"] = "/etc/key";
    expect(plan(world)).toMatchObject({ refusals: [], outline: ["update-control-plane cp-1", "configure-cluster"] });
  });

  test("keeps the user's key also where the file asks for keeladm's", async () => {
    const world = await edited("--encryption-provider-config=/etc/key");
    world.file.kubernetes.encryptSecrets = true;
    expect(plan(world).refusals).toEqual(refusal("no Secret could be read"));
  });

  test("is not taken back to an older minor version after an upgrade past keeladm", async () => {
    const world = await runningCluster(1, 0);
    const withImage = (tag) => JSON.stringify({ spec: { containers: [{ image: `kube-apiserver:${tag}` }] } });
    drift(world.host("cp-1"), apiServer, withImage("v1.34.3"), withImage("v1.33.4"));
    expect(plan(world).refusals).toEqual(refusal("cannot go down from 1.34.3 to 1.33.4"));
    world.file.kubernetes.version = "1.34.3";
    expect((await apply(world)).outcome).toBe("converged");
  });
});

describe("containerd", () => {
  test("gets its cgroup driver back on a drained node", async () => {
    const world = await runningCluster(1, 1);
    world.host("worker-1").containerd.cgroupDriver = "cgroupfs";
    expect(plan(world).actions[1].values).toEqual([{ path: "cgroupDriver", from: "cgroupfs", to: "systemd" }]);
    expect((await apply(world)).done).toEqual([
      "drain-node worker-1",
      "configure-runtime worker-1",
      "uncordon-node worker-1",
    ]);
  });

  test("follows a new driver in the file node by node, after each kubelet", async () => {
    const world = await runningCluster(1, 2);
    world.file.workerPool = { kubelet: { configuration: { cgroupDriver: "cgroupfs" } } };
    const kinds = ["update-kubelet", "drain-node", "configure-runtime", "uncordon-node"];
    expect((await apply(world)).done).toEqual(
      world.file.workers.flatMap((name) => kinds.map((kind) => `${kind} ${name}`)),
    );
  });

  test("is judged by the version that runs, and not by the one that is installed", async () => {
    const world = await runningCluster(1, 0, { kubernetes: { version: "1.34.3" } });
    world.host("cp-1").oldContainerdVersion = "1.4.0";
    expect(plan(world).warnings).toContainEqual(expect.stringContaining("still runs containerd 1.4.0"));
    world.file.kubernetes.version = "1.35.0";
    expect(plan(world).refusals).toEqual(refusal("its containerd is 1.4.0"));
  });
});
