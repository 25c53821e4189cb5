import fc from "fast-check";
import { parse } from "smol-toml";
import { describe, expect, test } from "vitest";
import { containerdConfig } from "../../src/artifacts/runtime-files.ts";
import { amendContainerdConfig } from "../../src/resources/runtime/containerd-changes.ts";
import { parseContainerdSettings } from "../../src/resources/runtime/containerd-settings.ts";
import { settingDifferences, withSettings } from "../../src/resources/runtime/own-settings.ts";
import { runtimeSettings } from "../../src/resources/software/runtime-settings.ts";
import { inVersion, inVersion3, put } from "../../src/spec/containerd/settings.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { runtimeSchema } from "../../src/spec/runtime.ts";
import { plan, runningCluster } from "../model/runs.ts";
import { World } from "../model/world.ts";
import { smallest } from "../spec/files.ts";
import { configAt, debiansConfig, dockersConfig } from "./stock-files.ts";

const [cri, runtime, images] = ["grpc.v1.cri", "cri.v1.runtime", "cri.v1.images"].map(
  (name) => `io.containerd.${name}`,
);
const desired = { cgroupDriver: "systemd", readsRegistries: false, usualCniFolder: false, localHost: false } as const;
const checked = (configuration) => runtimeSchema.parse({ configuration }).configuration;
const handlers = (runtimes) => ({ plugins: { [cri]: { containerd: { runtimes } } } });

describe("the cluster file", () => {
  const fileWith = (configuration) => `${smallest}  runtime:\n    configuration:\n      ${configuration}\n`;
  const inCri = (settings) => `plugins: {${cri}: {${settings}}}`;

  test.each([
    ["oom_score:", "TOML has no null"],
    ["required_plugins: [a, null]", "TOML has no null"],
    ['root: "\\ud800"', "half of a surrogate pair"],
    ['temp: "\\x7f"', "the character DEL"],
    ["debug: {__proto__: {level: debug}}", "no such key"],
    ["version: 3", "leave it out"],
    ["imports: [a.toml]", "write the settings here"],
    ["grpc: {address: /run/other.sock}", "the usual socket"],
    ["plugins: {io.containerd.server.v1.grpc: {address: /run/other.sock}}", "the usual socket"],
    ["grpc: off", "must be a mapping"],
    [`disabled_plugins: [${runtime}]`, "needs the CRI plugin"],
    [inCri("sandbox_image: pause"), "artifacts.imageRepository"],
    [`plugins: {${images}: {pinned_images: {sandbox: pause}}}`, "artifacts.imageRepository"],
    [inCri("registry: {config_path: /srv}"), "artifacts.registries"],
    [inCri("registry: {configs: {a: {auth: {password: hunter2}}}}"), "artifacts.registries"],
    [inCri("containerd: {runtimes: {gpu: {options: {SystemdCgroup: false}}}}"), "kubelet.configuration.cgroupDriver"],
    [inCri("containerd: {runtimes: []}"), "must be a mapping"],
    [inCri("cni: {bin_dir: /srv}"), "network.cni"],
    ["oomScore: 1", 'did you mean "oom_score"?'],
    ["colour: 1", "use one of: cgroup"],
    ["debug.level: info", "each part of a dotted key"],
    ["plugins: {cri: {enable_cdi: true}}", "whole name"],
    ["plugins: {io.containerd.gprc.v1.cri: {enable_cdi: true}}", `did you mean "${cri}"?`],
    [inCri("max_concurent_downloads: 1"), 'did you mean "max_concurrent_downloads"?'],
    [inCri("containerd: {snapshoter: native}"), 'did you mean "snapshotter"?'],
    [inCri("containerd: {runtimes: {gpu: {options: {binary_name: a}}}}"), 'did you mean "BinaryName"?'],
    [`plugins: {${cri}: {enable_cdi: true}, ${runtime}: {enable_cdi: false}}`, "another name for"],
  ])("cannot have %s", (configuration, advice) => {
    let error;
    try {
      parseCluster(fileWith(configuration));
    } catch (thrown) {
      error = thrown;
    }
    expect(error?.problems).toMatchObject([{ line: 12, message: expect.stringContaining(advice) }]);
    expect(error.message).not.toContain("hunter2");
  });

  test("may say what keeladm sets anyway, and what only a later containerd knows", () => {
    const { pools } = parseCluster(fileWith(inCri("registry: {config_path: /etc/containerd/certs.d}, novelty: 1")));
    expect(pools[0].runtime.configuration).toEqual({
      plugins: { [images]: { registry: { config_path: "/etc/containerd/certs.d" } }, [runtime]: { novelty: 1 } },
    });
  });

  test("lets a pool override a setting by its other name", () => {
    const own = `    runtime: {configuration: {${inCri("max_concurrent_downloads: 2")}}}\n`;
    const all = `  runtime: {configuration: {oom_score: 1, plugins: {${images}: {max_concurrent_downloads: 9}}}}\n`;
    expect(parseCluster(smallest + own + all).pools[0].runtime.configuration).toEqual({
      oom_score: 1,
      plugins: { [images]: { max_concurrent_downloads: 2 } },
    });
  });
});

test.each([
  [2, `plugins ${images} snapshotter`, `plugins ${cri} containerd snapshotter`],
  [2, `plugins ${runtime} containerd runtimes a sandboxer`, `plugins ${cri} containerd runtimes a sandbox_mode`],
  [2, `plugins ${runtime} stats_collect_period`, `plugins ${runtime} stats_collect_period`],
  [4, "metrics address", "plugins io.containerd.server.v1.metrics address"],
  [4, "grpc tcp_address", "plugins io.containerd.server.v1.grpc-tcp address"],
  [4, "debug level", "debug level"],
])("version %i has %s as %s", (version, name, there) => {
  expect(inVersion(version, name.split(" ")).join(" ")).toBe(there);
  expect(inVersion3(there.split(" ")).join(" ")).toBe(name);
});

describe("a host's files", () => {
  const ownFile = containerdConfig({ sandboxImage: "pause", cniFolder: "/opt/cni/bin", localHost: true });
  const stock = [
    [ownFile],
    [configAt(`${dockersConfig}oom_score = 5\n[plugins.scheduler]\npause_threshold = 1.0\n`)],
    [configAt(debiansConfig)],
    [configAt(`version = 4\n[plugins."${images}"]\nmax_concurrent_downloads = 3\n`)],
    [
      configAt('version = 2\nimports = ["a.toml"]\noom_score = 1'),
      configAt(`version = 2\noom_score = 2\n[plugins."${cri}"]\nenable_cdi = false\n`, "a.toml"),
    ],
  ];
  const overlay = (files, changed) => files.map((file) => changed.find(({ path }) => path === file.path) ?? file);
  const configurations = fc
    .record(
      {
        oom_score: fc.integer(),
        "metrics address": fc.string({ unit: "binary" }),
        "plugins io.containerd.gc.v1.scheduler pause_threshold": fc.constantFrom(0, 0.5, 1),
        [`plugins ${cri} enable_cdi`]: fc.boolean(),
        [`plugins ${cri} cdi_spec_dirs`]: fc.array(fc.string({ unit: "binary-ascii" })),
        [`plugins ${images} max_concurrent_downloads`]: fc.nat(5),
        [`plugins ${images} use_local_image_pull`]: fc.boolean(),
        [`plugins ${runtime} containerd runtimes a.b runtime_type`]: fc.constantFrom("io.containerd.runc.v2", "kata"),
      },
      { requiredKeys: [] },
    )
    .filter((flat) => !JSON.stringify(flat).includes("\x7f"))
    .map((flat) => {
      const configuration = {};
      for (const [name, value] of Object.entries(flat)) put(configuration, { keys: name.split(" "), value });
      return checked(configuration);
    });

  test("follow any history of settings, and end as they began", () => {
    const versions = fc.constantFrom("1.7.24", "2.3.4");
    const property = fc.property(
      fc.constantFrom(...stock),
      versions,
      fc.array(configurations, { maxLength: 4 }),
      (found, containerdVersion, history) => {
        let [files, written] = [overlay(found, amendContainerdConfig(found, desired, containerdVersion)), []];
        const values = () => parseContainerdSettings(files, containerdVersion).values;
        const before = values();
        for (const configuration of [...history, {}]) {
          const earlier = written;
          const result = withSettings(files, { configuration, written, desired, containerdVersion });
          [files, written] = [overlay(files, result.files), result.written];
          expect(settingDifferences(values(), written, configuration)).toEqual([]);
          expect(settingDifferences(values(), earlier, configuration).filter(({ to }) => !to)).toEqual([]);
          expect(withSettings(files, { configuration, written, desired, containerdVersion }).files).toEqual([]);
        }
        expect(values()).toEqual(before);
      },
    );
    fc.assert(property, { seed: 15, numRuns: 150 });
  });

  const given = (configuration) =>
    withSettings([ownFile], {
      configuration: checked(configuration),
      written: [],
      desired,
      containerdVersion: "2.3.4",
    });

  test("give a runtime that wraps runc the kubelet's cgroup driver", () => {
    const gpu = { runtime_type: "io.containerd.runc.v2" };
    const { files } = given(handlers({ gpu, kata: { runtime_type: "kata" } }));
    const { runtimes } = parse(files[0].content).plugins[cri].containerd;
    expect([runtimes.gpu, runtimes.kata]).toEqual([
      { ...gpu, options: { SystemdCgroup: true } },
      { runtime_type: "kata" },
    ]);
  });

  test.each([
    [handlers({ runcc: { options: { BinaryName: "crun" } } }), "the runtime runcc, which has no runtime_type"],
    [{ plugins: { [cri]: { containerd: { default_runtime_name: "gpu" } } } }, "the runtime gpu, which has no"],
    [handlers({ runc: { options: { Program: "crun" } } }), "runc does not know"],
  ])("do not take %j", (configuration, message) => {
    expect(() => given(configuration)).toThrow(message);
  });
});

describe("the plan", () => {
  const setting = (configuration) => ({ runtime: { configuration } });
  const settingsIn = (world) => plan(world).actions.filter(({ kind }) => kind === "configure-runtime");

  test("shows before and after, and restarts as many workers at once as may be away", async () => {
    const world = await runningCluster(1, 3);
    world.host("worker-1").containerd = { ...world.host("worker-1").containerd, values: { oom_score: "5" } };
    world.file.workerPool = { maxUnavailable: 2, ...setting({ oom_score: -5 }) };
    expect(plan(world).stages.map((stage) => stage.length)).toEqual([2, 1]);
    expect(settingsIn(world)[0]).toMatchObject({
      node: "worker-1",
      impact: "restart",
      values: [{ path: "oom_score", from: "5", to: "-5" }],
    });
  });

  test("takes control planes one at a time, and none while etcd could not spare it", async () => {
    const world = await runningCluster(3, 0);
    const state = world.observe();
    for (const { pool } of state.listed) pool.runtime.configuration = { oom_score: 1 };
    expect(plan(world, { state }).stages.map((stage) => stage.length)).toEqual([1, 1, 1]);
    const [down] = state.listed;
    down.facts.containerd = { ...down.facts.containerd, values: { oom_score: "1" } };
    const etcd = state.etcd.map((member) => ({ ...member, healthy: member.name !== down.name }));
    const { refusals } = plan(world, { state: { ...state, etcd }, workflow: { resources: [runtimeSettings] } });
    expect(refusals).toEqual([expect.stringContaining("etcd")]);
  });

  test("shows no header that is a login", async () => {
    const world = await runningCluster(1, 1);
    world.file.workerPool = setting({ plugins: { [cri]: { registry: { headers: { Authorization: ["hunter2"] } } } } });
    expect(settingsIn(world)).toMatchObject([{ values: [{ to: "[removed]" }] }]);
    expect(JSON.stringify(settingsIn(world))).not.toContain("hunter2");
  });

  test("moves containerd's folder on a new host before it gets images, and never on a node", async () => {
    const [fresh, running] = [new World(1, 1), await runningCluster(1, 1)];
    for (const world of [fresh, running]) world.file.workerPool = setting({ root: "/data" });
    const kinds = plan(fresh).actions.flatMap(({ node, kind }) => (node === "worker-1" ? kind : []));
    expect(kinds.filter((kind) => /runtime|prepare/.test(kind))).toEqual(["configure-runtime", "prepare-node"]);
    expect(plan(running).refusals).toEqual([expect.stringContaining("worker-1: its containerd would lose its images")]);
    running.file.workerPool = setting({ root: "/var/lib/containerd" });
    expect(plan(running).refusals).toEqual([]);
  });

  test("is refused where the pool brings a file that containerd imports", async () => {
    const world = await runningCluster(1, 1);
    const path = "/etc/containerd/conf.d/own.toml";
    world.host("worker-1").containerd = { ...world.host("worker-1").containerd, paths: [path] };
    world.file.workerPool = { files: [{ path, content: "" }], ...setting({ oom_score: 1 }) };
    expect(plan(world).refusals).toEqual([expect.stringContaining("so runtime.configuration cannot")]);
  });
});
