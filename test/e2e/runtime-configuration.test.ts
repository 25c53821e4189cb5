import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { writeFiles } from "../../src/clients/host/files.ts";
import { run } from "../../src/clients/host/run.ts";
import { dockersConfig } from "../node/stock-files.ts";
import { kubectlFor } from "./support/cli.ts";
import { containerd2Layer } from "./support/containerd.ts";
import { Lab } from "./support/lab.ts";
import { packages, version } from "./support/machine.ts";
import { mirrorFolder, serveMirror } from "./support/mirror.ts";
import { pod, readyNodes, startPods } from "./support/workloads.ts";

// The control plane has containerd 1 with keeladm's file, the worker containerd 2 with Docker's, and `s` joins by itself.
const lab = new Lab("runtime-configuration");
const { keeladm } = lab;
const names = ["cp", "s", "w"];
const cri = "io.containerd.grpc.v1.cri";
const workersFile = `${dockersConfig}oom_score = 5\n`;
let mirror, kubectl;

// A second runtime, whose program and base spec are files of the pool. containerd does not start without the spec.
const marked = {
  runtime_type: "io.containerd.runc.v2",
  base_runtime_spec: "/etc/containerd/base.json",
  options: { BinaryName: "/usr/local/bin/marked-runc" },
};
const files = [
  { path: marked.options.BinaryName, mode: "0755", content: '#!/bin/sh\n: >/run/marked\nexec runc "$@"\n' },
];
const withMarked = { oom_score: 7, plugins: { [cri]: { containerd: { runtimes: { marked } } } } };

function write(configuration, own = {}) {
  lab.write({
    controlPlanes: ["cp"],
    workers: ["w"],
    worker: { files, runtime: { configuration: own } },
    morePools: [{ name: "burst", role: "worker", selfJoin: {} }],
    spec: { artifacts: { from: "packages", mirror: `http://${mirror.host}` }, runtime: { configuration } },
  });
}

const metricsAt = (port) => ({ metrics: { address: `127.0.0.1:${port}` } });
const onEach = (line) => Promise.all(names.map((name) => lab.sh(name, line)));
const metricsPorts = () => onEach("ss -Hltn | grep -oE ':133[0-9]' || true");
const stateOf = (name) => lab.sh(name, "cat /etc/containerd/config.toml /var/lib/keeladm/runtime.json");
const pids = () => onEach("systemctl show -P MainPID containerd");
const containers = () => lab.sh("w", "ctr --namespace k8s.io tasks list | sort");
const componentPids = () => lab.sh("cp", "pidof etcd kube-apiserver");

beforeAll(async () => {
  const { hostImage } = await packages();
  await lab.bootFrom({ ...hostImage, layers: [await containerd2Layer(), ...hostImage.layers] }, "w");
  await lab.boot("cp", "s");
  await lab.sh("w", "cat >/etc/containerd/config.toml && systemctl restart containerd", workersFile);
  files.push({ path: marked.base_runtime_spec, content: await lab.sh("w", "ctr oci spec") });
  mirror = await serveMirror(await mirrorFolder(version), lab.onSegment(254));
});

afterAll(async () => {
  mirror?.stop();
  await lab.close();
});

test("new nodes start with the file's settings and their pool's", async () => {
  write(metricsAt(1338), withMarked);
  await keeladm.ok("apply", "--yes");
  const { write_files, runcmd } = parse((await keeladm.ok("user-data", "--pool", "burst")).stdout);
  const host = await lab.host("s");
  await writeFiles(
    host,
    write_files.map((file) => ({ ...file, mode: Number.parseInt(file.permissions, 8) })),
  );
  for (const command of runcmd) await run(host, command);
  kubectl = await kubectlFor(keeladm);
  await expect.poll(() => readyNodes(kubectl)).toEqual(names);
  expect(await metricsPorts()).toEqual([":1338", ":1338", ":1338"]);

  await kubectl.apply({
    apiVersion: "node.k8s.io/v1",
    kind: "RuntimeClass",
    metadata: { name: "m" },
    handler: "marked",
  });
  await startPods(kubectl, pod("marked", { nodeName: "w", runtimeClassName: "m" }));
  expect(await lab.sh("w", "ls /run/marked")).toBe("/run/marked");
  await expect.poll(async () => (await keeladm.attempt("plan", "--check")).status).toBe(0);
});

test("a change is shown, waits to be confirmed, and is done only once the control plane has settled", async () => {
  await kubectl.ok("-n", "kube-system", "rollout", "status", "deployment/coredns");
  const [running, before] = [await containers(), await pids()];
  write(metricsAt(1339), withMarked);
  expect((await keeladm.ok("plan")).stdout).toMatch(/metrics\.address: "127.0.0.1:1338" → "127.0.0.1:1339"/);
  expect(await keeladm.attempt("apply")).toMatchObject({ stderr: expect.stringContaining("--yes") });
  expect(await pids()).toEqual(before);
  await keeladm.ok("apply", "--yes");
  const settled = await componentPids();
  expect(await metricsPorts()).toEqual([":1339", ":1339", ":1339"]);
  await startPods(kubectl, pod("later", { nodeName: "cp" }));
  expect(await componentPids()).toBe(settled);
  expect(await containers()).toEqual(running);
});

test("a key that containerd would ignore fails the run, and restarts nothing", async () => {
  const before = [await pids(), await stateOf("w")];
  write(metricsAt(1339), { ...withMarked, debug: { verbose: true } });
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("its containerd does not know debug.verbose"),
  });
  expect([await pids(), await stateOf("w")]).toEqual(before);
});

test.each([
  ["does not start", { metrics: { address: "127.0.0.1:10248" } }, "address already in use"],
  ["starts without the CRI", { plugins: { [cri]: { containerd: { snapshotter: "none" } } } }, "snapshotter"],
  ["loses the plugin", { plugins: { "io.containerd.internal.v1.opt": { path: "/proc/none" } } }, "/proc/none"],
])("a setting with which containerd %s is undone", async (_, setting, cause) => {
  const before = await stateOf("w");
  write(metricsAt(1339), setting);
  const { status, stderr } = await keeladm.attempt("apply", "--yes");
  expect([status, stderr]).toEqual([1, expect.stringMatching(`with the changed settings[^]*${cause}`)]);
  expect(await stateOf("w")).toBe(before);
  expect(await lab.sh("w", "ctr plugins list id==cri")).toMatch(/ ok$/);
  write(metricsAt(1339), withMarked);
  await keeladm.ok("plan", "--check");
});

test("a run that is killed before the restart is finished by the next, which can still undo it", async () => {
  const before = await stateOf("w");
  const stall =
    '#!/bin/sh\n[ $1 != daemon-reload ] || { echo $PPID >/run/stalled; exec sleep 5; }\nexec /usr/bin/systemctl "$@"\n';
  await lab.sh("w", "install /dev/stdin /usr/local/bin/systemctl", stall);
  write(metricsAt(1339), { ...withMarked, ...metricsAt(10248) });
  const { child, done } = keeladm.launch(["apply", "--yes"]);
  await expect.poll(() => lab.sh("w", "cat /run/stalled || true"), { interval: 100 }).not.toBe("");
  child.kill("SIGKILL");
  await lab.sh("w", "kill -KILL $(</run/stalled); rm /usr/local/bin/systemctl");
  await done;
  expect(await stateOf("w")).toContain("10248");
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({ status: 1 });
  expect(await stateOf("w")).toBe(before);
});

test("settings that leave the file leave the hosts, and the host's own value is back", async () => {
  await kubectl.ok("delete", "pod", "marked", "later", "--now");
  write({});
  expect((await keeladm.ok("plan")).stdout).toContain("oom_score: 7 → 5");
  await keeladm.ok("apply", "--yes");
  expect(await metricsPorts()).toEqual(["", "", ""]);
  expect(await lab.sh("w", "grep -E 'oom_score |marked|metrics' /etc/containerd/config.toml")).toBe("oom_score = 5");
  await keeladm.ok("plan", "--check");
  await keeladm.ok("destroy", "--confirm", "lab");
  expect(await lab.sh("w", "cat /etc/containerd/config.toml*")).toBe(workersFile.trim());
});
