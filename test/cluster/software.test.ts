import { describe, expect, test } from "vitest";
import { watchedPrograms } from "../../src/node/facts-script.ts";
import { placedFile } from "../../src/resources/files/placed-files.ts";
import { preparationsIn } from "../../src/resources/services/resource.ts";
import { agentSource, apply, plan, runningCluster } from "../model/runs.ts";
import { readyRuntime } from "../model/runtime.ts";
import { World } from "../model/world.ts";

const bare = {
  missingPrograms: watchedPrograms,
  versions: {},
  unitFiles: [],
  containerd: undefined,
  cniFolders: [],
  activeUnits: [],
};

/** A control plane and a worker that take their software from upstream, with these facts on the worker. */
function withWorker(facts) {
  const world = new World(1, 1);
  world.host("cp-1").images = undefined;
  Object.assign(world.host("worker-1"), { images: undefined }, facts);
  return world;
}

const installs = (world) =>
  plan(world).actions.flatMap(({ kind, reason }) => (kind === "install-software" ? reason : []));

test("a bare host is stamped and given everything before any key is made, though it cannot yet tell its addresses", () => {
  const world = withWorker({ ...bare, networks: [], defaultAddresses: [] });
  expect(plan(world).outline.slice(0, 4)).toEqual([
    "stamp-host cp-1",
    "stamp-host worker-1",
    "install-software worker-1",
    "create-keys cp-1",
  ]);
  expect(installs(world)).toEqual([
    "it lacks haproxy, ip, ss, nft, iptables, sysctl, kill, modprobe, tar, gzip, containerd, runc, cni-plugins, node, Kubernetes 1.33.4",
  ]);
});

test.each([
  [{}, []],
  [{ versions: { kubeadm: "1.30.1", kubelet: "1.33.4" } }, ["it lacks Kubernetes 1.33.4"]],
  [{ versions: { kubeadm: "1.33.4", kubelet: "1.33.4", node: "18.19.0" } }, ["it lacks node"]],
  [{ missingPrograms: ["keepalived", "curl"] }, []],
  [{ containerd: undefined, activeUnits: [] }, ["it lacks a configuration for containerd"]],
  [{ containerd: { ...readyRuntime().containerd, cniFolder: "/usr/lib/cni" } }, ["it lacks cni-plugins"]],
])("a host with %j gets only %j", (facts, reasons) => {
  expect(installs(withWorker(facts))).toEqual(reasons);
});

test("a kubeadm of another version is replaced before it runs", async () => {
  expect((await apply(withWorker({ versions: { kubeadm: "1.30.1", kubelet: "1.30.1" } }))).outcome).toBe("converged");
});

test("on a system with another package manager, what to install by hand is named", () => {
  const world = withWorker({ os: { name: "arch" }, missingPrograms: ["haproxy", "containerd", "ctr"] });
  expect(plan(world).refusals).toEqual(["worker-1: keeladm cannot install packages on arch; install haproxy by hand"]);
});

test.each([
  ["a server", {}, {}, true],
  ["a local host", { localHost: true }, {}, false],
  ["a pool that allows swap", {}, { kubelet: { configuration: { failSwapOn: false } } }, false],
])("whether %s has swap turned off before its kubelet starts", (_, facts, workerPool, expected) => {
  const world = withWorker(facts);
  world.file.workerPool = workerPool;
  const state = world.observe();
  const [node] = state.workers;
  const { stale } = preparationsIn(state, { agentSource, contents: new Map() })(node);
  expect(stale.some(({ content }) => content.includes("swapoff"))).toBe(expected);
});

describe("bundles", () => {
  const bundle = (architecture, parts = [], more = {}) => ({
    path: `${architecture}.tar`,
    kubernetesVersion: "1.33.4",
    architecture,
    imageRepository: "registry.k8s.io",
    parts,
    ...more,
  });
  function mixed(...bundles) {
    const world = withWorker({ ...bare, architecture: "arm64" });
    world.host("cp-1").architecture = "amd64";
    world.file.artifacts = { bundles: bundles.map((_, index) => `${index}.tar`) };
    return Object.assign(world, { bundles });
  }

  test("each host of a mixed cluster is sent the images of its own architecture that it lacks", () => {
    const image = (name) => ({ kind: "extra-image", name, sha256: name });
    const world = mixed(bundle("amd64", [image("a"), image("b")]), bundle("arm64", [image("c")]));
    world.host("cp-1").loadedImages = ["a"];
    expect(plan(world).actions.filter(({ kind }) => kind === "load-images")).toMatchObject([
      { node: "cp-1", reason: "it has not been sent b" },
      { node: "worker-1", reason: "it has not been sent c" },
    ]);
  });

  test.each([
    [[], "needs Kubernetes 1.33.4 on arm64, but amd64.tar is for 1.33.4 on amd64"],
    [
      [bundle("arm64", [{ kind: "os-packages", name: "debian-12" }])],
      "it runs debian-13, and arm64.tar has the packages of debian-12",
    ],
    [[bundle("arm64", [], { imageRepository: "example.com" })], "those in arm64.tar example.com/…"],
    [[{ message: "cannot read the bundle" }], "cannot read the bundle"],
  ])("with %j beside one for amd64, nothing is planned", (others, message) => {
    expect(plan(mixed(bundle("amd64"), ...others))).toMatchObject({
      stages: [],
      refusals: [expect.stringContaining(message)],
    });
  });

  test("one that is not at hand does not matter while no host needs anything", async () => {
    const world = Object.assign(await runningCluster(1, 1), { bundles: [{ message: "cannot read the bundle" }] });
    expect(plan(world)).toMatchObject({ stages: [], problems: [] });
  });
});

test("files that restart a unit go to control planes in turn, and others to all nodes at once", async () => {
  const stagesFor = async (path) => {
    const pool = { files: [placedFile({ path, content: "" })], hooks: [] };
    const contents = new Map(["control", "work"].map((name) => [name, pool]));
    return plan(await runningCluster(3, 1), { contents }).stages.map((stage) => stage.map(({ impact }) => impact));
  };
  expect(await stagesFor("/etc/motd")).toEqual([[undefined, undefined, undefined, undefined]]);
  expect(await stagesFor("/etc/systemd/system/kubelet.service.d/a.conf")).toEqual([
    ["restart"],
    ["restart"],
    ["restart"],
    ["restart"],
  ]);
});

test("a virtual IP is added to a running cluster and taken away again", async () => {
  const world = await runningCluster(3, 0);
  const served = () => world.host("cp-2").activeUnits.includes("keeladm-virtual-ip.service");
  world.file.api = { loadBalancer: { keepalived: { addresses: ["203.0.113.1"] } } };
  expect(plan(world).refusals[0]).toContain("none of its networks holds the virtual IP 203.0.113.1");
  world.file.api.loadBalancer.keepalived.addresses = ["192.0.2.1"];
  expect([(await apply(world)).outcome, served()]).toEqual(["converged", true]);
  world.file.api = {};
  expect(plan(world).actions[0]).toMatchObject({
    kind: "prepare-node",
    reason: expect.stringContaining("keepalived.conf"),
  });
});
