import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { ownArchitecture } from "../../src/artifacts/source.ts";
import { pinnedReleases } from "../../src/artifacts/upstream.ts";
import { containerdDifferences } from "../../src/resources/software/runtime-parts/self-joined.ts";
import { misreadSettings } from "../../src/resources/software/runtime-parts/stage.ts";
import { plan } from "../model/runs.ts";
import { installRuntime } from "../model/runtime.ts";
import { addressOf, World } from "../model/world.ts";
import { errorsIn, smallest } from "../spec/files.ts";
import { applyInSteps, extras, upstreamCluster } from "./runs.ts";

const older = { containerd: "1.7.24", runc: "1.1.15", "cni-plugins": "1.1.1", node: "20.19.2" };

async function installedWith(releases, controlPlanes = 1, workers = 1) {
  const world = await upstreamCluster(controlPlanes, workers);
  for (const host of world.listedHosts) installRuntime(host, releases);
  return world;
}

async function withOwnContainerd(containerdVersion) {
  const world = await upstreamCluster(1, 1);
  for (const host of world.listedHosts) host.containerdVersion = containerdVersion;
  return world;
}

const planned = (world) => plan(world, { extras: extras() });
const upgradeOf = (world, name = "worker-1") =>
  planned(world).actions.find(({ kind, node }) => kind === "upgrade-runtime" && node === name);
const drained = (name) => ["drain-node", "upgrade-runtime", "uncordon-node"].map((kind) => `${kind} ${name}`);
const releasesOn = (host) => Object.fromEntries(host.ownParts.map(({ part, release }) => [part, release]));

test("every host is staged first, and then control planes go in turn with etcd's leader last", async () => {
  const world = await installedWith(older, 3, 1);
  world.leader = world.memberAt(addressOf("cp-1")).id;
  expect(planned(world).outline).toEqual([
    "stage-runtime cp-1, stage-runtime cp-2, stage-runtime cp-3, stage-runtime worker-1",
    ...["cp-2", "cp-3", "cp-1", "worker-1"].flatMap(drained),
  ]);
  expect(upgradeOf(world)).toMatchObject({
    values: Object.entries(older).map(([path, from]) => ({ path, from, to: pinnedReleases[path] })),
    restarts: ["containerd", "the agent"],
  });
});

test.each([
  [{ containerd: "2.3.0" }, ["containerd"]],
  [{ runc: "1.1.15" }, []],
  [{ "cni-plugins": undefined }, []],
  [{ node: "22.1.0" }, ["the agent"]],
])("%j needs no drain", async (releases, restarts) => {
  const world = await installedWith(releases);
  expect(planned(world).outline.slice(1)).toEqual(["upgrade-runtime cp-1", "upgrade-runtime worker-1"]);
  expect(upgradeOf(world).restarts).toEqual(restarts);
});

test("nothing goes down unasked", async () => {
  expect(planned(await installedWith({ containerd: "2.10.0", runc: "1.10.0", node: "100.0.0" })).actions).toEqual([]);
});

test("runtime.version holds containerd back, and takes it down with the pods that are left", async () => {
  const world = await installedWith({ containerd: "2.2.7" });
  world.file.runtime = { version: "2.2.7" };
  expect(planned(world).actions).toEqual([]);
  world.file.workerPool = { runtime: { version: "1.7.24" } };
  expect(planned(world).outline).toEqual(["stage-runtime worker-1", ...drained("worker-1")]);
  expect(upgradeOf(world).restarts).toEqual(["containerd", "kubelet", "the pods that a drain leaves"]);
});

test("a host's own containerd is replaced only for runtime.version", async () => {
  const world = await withOwnContainerd("1.7.24");
  expect(planned(world).actions).toEqual([]);
  world.file.runtime = { version: "2.2.7" };
  expect(upgradeOf(world).summary).toContain("takes over from the host's own");
  expect(planned(world).warnings).toEqual(["containerd's maintainers do not test going from 1.7 straight to 2.2"]);
});

test("a program from the pool's files is the user's", async () => {
  const world = await installedWith({ runc: "1.1.15" });
  world.file.workerPool = { files: [{ path: "/usr/local/sbin/runc", content: "mine" }] };
  expect([upgradeOf(world, "cp-1")?.kind, upgradeOf(world)]).toEqual(["upgrade-runtime", undefined]);
});

test("a new host has runtime.version before it joins, and is not drained for it", async () => {
  const world = new World(1, 1);
  world.file.runtime = { version: "2.2.7" };
  const { outcome, done } = await applyInSteps(world);
  expect(outcome).toBe("converged");
  expect(done.filter((each) => / worker-1/.test(each) && /runtime|join|drain/.test(each))).toEqual(
    ["stage-runtime", "upgrade-runtime", "join-node"].map((kind) => `${kind} worker-1`),
  );
});

test("settings wait for the containerd that knows them", async () => {
  const world = await installedWith({ containerd: "1.7.24" }, 1, 0);
  world.file.runtime = { configuration: { oom_score: 5 } };
  expect(planned(world).outline).toEqual(["stage-runtime cp-1", "upgrade-runtime cp-1", "configure-runtime cp-1"]);
});

test("it comes before a Kubernetes that needs it, under the same consent", async () => {
  const [world, confirm] = [await withOwnContainerd("1.7.24"), vi.fn(() => true)];
  world.file.kubernetes.version = "1.38.0";
  expect((await applyInSteps(world)).refusals).toContainEqual(expect.stringContaining("1.38.0 needs 2.0 or later"));
  world.file.runtime = { version: "2.3.4" };
  const { outcome, done } = await applyInSteps(world, { confirm });
  expect([outcome, confirm.mock.calls.length]).toEqual(["converged", 1]);
  expect(done.indexOf("upgrade-runtime worker-1")).toBeLessThan(done.indexOf("update-control-plane cp-1"));
  world.file.runtime = { version: "1.7.24" };
  expect(planned(world).refusals).toContainEqual(
    expect.stringContaining("runtime.version is 1.7.24, and Kubernetes 1.38.0 needs 2.0"),
  );
});

test("it waits for a silent control plane, and keeps nothing else waiting", async () => {
  const world = await installedWith(older, 3, 0);
  world.host("cp-3").up = false;
  world.file.workers = ["worker-1"];
  const { outline, warnings } = planned(world);
  expect(outline.join()).toContain("join-node worker-1");
  expect(outline.join()).not.toContain("runtime");
  expect(warnings).toContain("the runtime is upgraded once every control plane answers");
});

test("a node that fails ends the rollout", async () => {
  const world = await installedWith(older, 3, 1);
  world.host("cp-2").updateFails = true;
  world.leader = world.memberAt(addressOf("cp-1")).id;
  expect((await applyInSteps(world)).outcome).toBe("failed");
  expect(world.listedHosts.map(releasesOn)).toEqual(Array(4).fill(older));
});

test("runs that are killed anywhere get there, and etcd keeps its quorum", async () => {
  const property = fc.asyncProperty(
    fc.constantFrom(1, 3),
    fc.array(fc.nat(45), { minLength: 1, maxLength: 4 }),
    async (controlPlanes, kills) => {
      const world = await installedWith(older, controlPlanes, 2);
      for (const killAfter of kills)
        expect(["killed", "converged"]).toContain((await applyInSteps(world, { killAfter })).outcome);
      expect((await applyInSteps(world)).outcome).toBe("converged");
      for (const host of world.listedHosts)
        expect([releasesOn(host), host.stagedVersions]).toEqual([pinnedReleases, []]);
      expect([...world.nodes.values()].filter(({ unschedulable }) => unschedulable)).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

describe("with a bundle", () => {
  async function bundled(...parts) {
    const world = await installedWith(older);
    world.file.artifacts = { bundles: ["k8s.tar"] };
    const header = {
      path: "k8s.tar",
      kubernetesVersion: "1.33.4",
      architecture: ownArchitecture,
      imageRepository: "registry.k8s.io",
    };
    return Object.assign(world, {
      bundles: [{ ...header, parts: parts.map(([name, version]) => ({ kind: "file", name, version })) }],
    });
  }

  test("the releases are the bundle's", async () => {
    const world = await bundled(["containerd", "2.0.5"], ["containerd", "2.2.7"], ["runc", "1.2.0"]);
    expect(upgradeOf(world).values.map(({ to }) => to)).toEqual(["2.0.5", "1.2.0"]);
    world.file.runtime = { version: "2.2.7" };
    expect(upgradeOf(world).values[0].to).toBe("2.2.7");
  });

  test("that does not name them, nothing is upgraded, and runtime.version is refused", async () => {
    const world = await bundled(["containerd"], ["runc"]);
    expect(planned(world)).toMatchObject({ actions: [], refusals: [] });
    world.file.workerPool = { runtime: { version: "2.2.7" } };
    expect(planned(world).refusals).toEqual([
      "worker-1: it needs containerd 2.2.7, which k8s.tar is not known to hold",
    ]);
  });
});

test.each([
  ["2.2.7", undefined, undefined, pinnedReleases.containerd, true],
  ["2.3.0", "keeladm", undefined, pinnedReleases.containerd, false],
  ["1.7.24~ds1", "host", undefined, undefined, false],
  ["1.7.24~ds1", "host", "2.2.7", "2.2.7", true],
  ["2.9.0", "keeladm", undefined, undefined, false],
])(
  "a self-joined node with %s of %s, asked for %s, gets %s; drained: %s",
  async (running, owner, version, to, drains) => {
    const kube = { runtime: `containerd://${running}`, annotations: owner ? { "keeladm/containerd": owner } : {} };
    const found = containerdDifferences(
      { kube, pool: { runtime: { version } } },
      (await upstreamCluster(1, 0)).observe(),
    );
    expect([found.values[0]?.to, found.drains]).toEqual([to, drains]);
  },
);

test.each([
  ['version = 2\n[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]', []],
  ["[plugins.cri.containerd.runtimes.runc.options]", [{ path: "cgroupDriver", from: "systemd", to: "cgroupfs" }]],
])("what containerd 2 would read otherwise in %j", (heading, misread) => {
  const files = [{ path: "/etc/containerd/config.toml", content: `${heading}\nSystemdCgroup = true\n` }];
  expect(misreadSettings(files, { from: "1.7.24", to: "2.3.4" })).toEqual(misread);
});

test.each([
  ["2.2", "write all three numbers"],
  ["latest", "write all three numbers"],
  ["'2.2.7/../x'", "write all three numbers"],
  ["1.6.39", "1.7 and later"],
])("runtime.version %s is refused", (version, message) => {
  expect(errorsIn(`${smallest}  runtime: { version: ${version} }\n`).join()).toContain(message);
});
