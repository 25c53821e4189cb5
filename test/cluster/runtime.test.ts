import { describe, expect, test } from "vitest";
import { parseContainerdSettings } from "../../src/resources/runtime/containerd-settings.ts";
import { parseKubeletUnit, unitTakeoverFiles } from "../../src/resources/software/kubelet-unit.ts";
import { software } from "../../src/resources/software/resource.ts";
import { plainAction, plan, runningCluster } from "../model/runs.ts";
import { World } from "../model/world.ts";
import { configAt, debiansConfig, dockersConfig, packagedKubelet } from "../node/stock-files.ts";

/** A control plane and a worker with upstream's images, before they are a cluster. */
function newHosts(version, workerFacts = {}, file = {}) {
  const world = new World(1, 1);
  for (const name of ["cp-1", "worker-1"])
    Object.assign(world.host(name), { images: undefined, versions: { kubeadm: version, kubelet: version } });
  Object.assign(world.host("worker-1"), workerFacts);
  Object.assign(world.file, { kubernetes: { version } }, file);
  return world;
}

/** A cluster of 1.34 whose file now says 1.35. */
async function upgrading(workerFacts) {
  const world = await runningCluster(1, 1, { kubernetes: { version: "1.34.3" } });
  Object.assign(world.host("worker-1"), workerFacts);
  world.file.kubernetes.version = "1.35.0";
  return world;
}

const refusals = (world) => plan(world).refusals;
const installs = (world) => plan(world, { workflow: { resources: [software()] } }).actions;
const configured = (text) => ({ containerd: parseContainerdSettings([configAt(text)]) });

describe("cgroup v1", () => {
  const allowed = { workerPool: { kubelet: { configuration: { failCgroupV1: false } } } };
  const refused = ["worker-1: it has cgroup v1, on which the kubelet of 1.35.0 does not start"];

  test.each([
    ["1.35.0", {}, {}, refused],
    ["1.34.3", {}, {}, []],
    ["1.35.0", {}, allowed, []],
    ["1.35.0", { localHost: true }, {}, []],
  ])("on a new host of %s with %j and %j", (version, facts, file, expected) => {
    expect(refusals(newHosts(version, { cgroupV1: true, ...facts }, file))).toEqual(expected);
  });

  test("on one worker stops an upgrade, with both ways out", async () => {
    const world = await upgrading({ cgroupV1: true });
    expect(refusals(world)).toEqual(refused);
    expect(plan(world).problems[0].hint).toMatch(/unified_cgroup_hierarchy=1.*failCgroupV1: false/);
  });

  test("cannot be left without its setting once the node runs with it", async () => {
    const world = await runningCluster(1, 1, { kubernetes: { version: "1.35.0" }, ...allowed });
    world.host("worker-1").cgroupV1 = true;
    expect(refusals(world)).toEqual([]);
    world.file.workerPool = {};
    expect(refusals(world)).toEqual(refused);
  });
});

describe("a flag that the version has removed", () => {
  const flagsFile = (flags) => ({
    path: "/var/lib/kubelet/kubeadm-flags.env",
    content: `KUBELET_KUBEADM_ARGS="${flags}"`,
  });
  const pause = "--pod-infra-container-image=pause:3";

  test("is dropped from kubeadm's file, and the plan says so", async () => {
    const world = await upgrading({ kubeletUnit: parseKubeletUnit([...packagedKubelet("--v=2"), flagsFile(pause)]) });
    expect(refusals(world)).toEqual([]);
    expect(
      plan(world).actions.filter(({ reason }) => reason.includes("will lose --pod-infra-container-image")),
    ).toMatchObject([{ node: "worker-1" }]);
  });

  test("stops the upgrade where an adopted node has it in a file of its own", async () => {
    expect(refusals(await upgrading({ kubeletUnit: parseKubeletUnit(packagedKubelet(pause)) }))).toEqual([
      "worker-1: the kubelet has no --pod-infra-container-image from Kubernetes 1.35 on; take it out of /etc/default/kubelet",
    ]);
  });

  test("does not matter in a file that the unit does not read", async () => {
    const [unit, , extraArgs] = packagedKubelet(pause);
    expect(refusals(await upgrading({ kubeletUnit: parseKubeletUnit([unit, extraArgs]) }))).toEqual([]);
  });
});

describe("containerd", () => {
  test.each([
    ["1.34.3", "1.5.13", ["needs 1.6 or later"], []],
    ["1.35.0", "1.6.20", [], []],
    ["1.36.2", "1.7.24", [], ["upgrade it on worker-1"]],
    ["1.38.0", "1.7.24", ["needs 2.0 or later"], []],
    ["1.38.0", "2.1.9", [], []],
  ])(
    "under Kubernetes %s, version %s is refused with %j, and warned of with %j",
    (version, containerdVersion, refusal, warning) => {
      const world = newHosts(version, { containerdVersion });
      expect(refusals(world)).toEqual(refusal.map((text) => expect.stringContaining(text)));
      expect(plan(world).warnings.filter((text) => text.includes("containerd"))).toEqual(
        warning.map((text) => expect.stringContaining(text)),
      );
    },
  );

  test("that is too old stops an upgrade", async () => {
    expect(refusals(await upgrading({ containerdVersion: "1.5.13" }))).toEqual([expect.stringContaining("needs 1.6")]);
  });

  test("of Docker's is changed, and its restart must be confirmed only if it runs", () => {
    const world = newHosts("1.34.3", configured(dockersConfig));
    const reason = "its containerd needs the CRI plugin turned on, SystemdCgroup = true";
    expect(refusals(world)).toEqual([]);
    const install = plainAction("software", "install-software", "worker-1", reason);
    expect(installs(world)).toEqual([
      { ...install, reason: `${reason}; restarts containerd`, restarts: ["containerd"], impact: "restart" },
    ]);
    world.host("worker-1").activeUnits = [];
    expect(installs(world)).toEqual([install]);
  });

  test.each([
    [{ containerd: undefined }, {}, "it lacks a configuration for containerd"],
    [{ containerdRestartDue: true }, {}, "to read its changed settings"],
    [{}, { workerPool: { kubelet: { configuration: { cgroupDriver: "cgroupfs" } } } }, "SystemdCgroup = false"],
    [configured(debiansConfig), { network: { cni: { name: "flannel" } } }, "CNI plugins from /opt/cni/bin"],
    [
      configured(debiansConfig),
      { artifacts: { registries: [{ host: "example.com" }] } },
      "registries from /etc/containerd/certs.d",
    ],
  ])("with %j and %j is restarted", (facts, file, reason) => {
    expect(installs(newHosts("1.34.3", facts, file))).toMatchObject([
      { reason: expect.stringContaining(reason), impact: "restart" },
    ]);
  });

  test("is left alone on a node that has joined, and where the pool brings its file", async () => {
    const files = [{ path: "/etc/containerd/config.toml", content: "version = 2" }];
    expect(installs(newHosts("1.34.3", configured(dockersConfig), { workerPool: { files } }))).toEqual([]);
    expect(installs(await upgrading(configured(debiansConfig)))).toEqual([]);
  });

  test.each([
    [
      'version = 2\n[plugins."io.containerd.grpc.v1.cri".registry.mirrors."docker.io"]\nendpoint = []',
      "and no mirrors",
    ],
    ["version = ", "is not TOML, at line 1"],
  ])("with %j cannot be changed", (text, message) => {
    const world = newHosts("1.34.3", configured(text), { artifacts: { registries: [{ host: "example.com" }] } });
    expect(refusals(world)).toEqual([expect.stringContaining(message)]);
  });
});

describe("a kubelet from a package", () => {
  const files = packagedKubelet("--cloud-config=/etc/cloud.conf");
  const facts = { kubeletUnit: parseKubeletUnit(files), packagedPrograms: ["kubeadm", "kubelet"] };

  test("is taken over on a new host, even at the right version, and the plan names the flags that go", () => {
    const world = newHosts("1.34.3", facts);
    expect(refusals(world)).toEqual([]);
    expect(installs(world).flatMap(({ reason }) => reason.split("; "))).toEqual([
      "/usr/local/bin takes over from its packages' kubeadm, kubelet",
      "its own kubelet is stopped, and keeladm's unit takes over",
      "/etc/default/kubelet is no longer read, with its --cloud-config",
    ]);
  });

  test("may hold the kubelet's port, since it is stopped", () => {
    const running = { activeUnits: ["kubelet.service"], listeningPorts: [10250] };
    expect(refusals(newHosts("1.34.3", { ...facts, ...running }))).toEqual([]);
  });

  test("is left as it is on a node that has joined", async () => {
    expect(installs(await upgrading(facts))).toEqual([]);
  });

  test("has no say once keeladm's files are there", () => {
    const after = parseKubeletUnit([...unitTakeoverFiles(facts.kubeletUnit, []), ...files]);
    expect(unitTakeoverFiles(after, [])).toEqual([]);
    expect(Object.keys(after.flags)).not.toContain("/etc/default/kubelet");
  });

  test("leaves in force the drop-ins and the flags that the pool's files bring", () => {
    const own = {
      path: "/etc/systemd/system/kubelet.service.d/50-own.conf",
      content: "ExecStart=\nExecStart=/opt/wrapper",
    };
    const written = unitTakeoverFiles(parseKubeletUnit([own, ...files]), [own.path, "/etc/default/kubelet"]);
    expect(parseKubeletUnit([...written, own, ...files])).toMatchObject({
      overrides: [own.path],
      flags: { "/etc/default/kubelet": ["cloud-config"] },
    });
  });
});

test.each([
  ["3.7.0-0", "etcd cannot go from 3.5 to 3.7"],
  ["3.4.16", "etcd cannot go from 3.5 to 3.4"],
])("etcd's image cannot be set to %s", async (imageTag, message) => {
  const world = await runningCluster(1, 0);
  world.file.kubeadm = { clusterConfiguration: { etcd: { local: { imageTag } } } };
  expect(plan(world).refusals).toEqual([expect.stringContaining(message)]);
});
