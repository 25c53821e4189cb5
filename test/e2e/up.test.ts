import { execFileSync } from "node:child_process";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { keeladmHome } from "../../src/home.ts";
import { LocalHosts } from "../../src/providers/local/local-hosts.ts";
import { freePorts } from "./support/bare-api.ts";
import { cliPath, keeladmWith, kubectlFor, kubectlWith, start, succeeding } from "./support/cli.ts";
import { never, scratchFolder, version } from "./support/machine.ts";
import {
  fetchAcrossNodes,
  listEtcdMembers,
  pod,
  readyNodes,
  startPods,
  volumeOn,
  votersIn,
} from "./support/workloads.ts";

const keeladm = keeladmWith(["--name", "five"]);
const controlPlanes = ["control-1", "control-2", "control-3"];
const nodes = [...controlPlanes, "worker-1", "worker-2"];
const shell = (line) => execFileSync("bash", ["-c", line], { encoding: "utf8" });

const machineState = () => ({
  mounts: shell("grep keeladm /proc/mounts || true"),
  links: shell("ip -brief link | cut -d ' ' -f 1"),
  namespaces: shell("lsns --noheadings --type net --output NS"),
  cgroups: shell("find /sys/fs/cgroup -name 'keeladm-*' -prune"),
  processes: shell("ps -o comm= -C kubelet,containerd,etcd,haproxy,kube-apiserver || true"),
  swap: readFileSync("/proc/swaps", "utf8").split("\n").length,
  settings: shell(
    "sysctl vm.overcommit_memory vm.panic_on_oom kernel.panic kernel.panic_on_oops kernel.keys.root_maxkeys net.ipv4.ip_forward",
  ),
});

let before, up, kubectl;

beforeAll(async () => {
  before = machineState();
  // `up` never reads the cluster file of the folder that it runs in.
  const cwd = scratchFolder();
  writeFileSync(join(cwd, "cluster.yaml"), "not: [a cluster file");
  const unreachable = ["--mirror", `http://127.0.0.1:${(await freePorts(1))[0]}`];
  up = await succeeding(
    keeladm.launch(["up", "--control-planes", "3", "--workers", "2", ...unreachable], { cwd }).done,
  );
  kubectl = await kubectlFor(keeladm);
});

afterAll(() => keeladm.ok("down"));

test("gives five Ready nodes and three voting etcd members", async () => {
  expect(up.stderr).toContain("comes from Debian's and conda-forge's packages");
  expect(await readyNodes(kubectl)).toEqual(nodes);
  expect(votersIn(await keeladm.sh("control-1", listEtcdMembers))).toEqual(controlPlanes);
  expect(up.stdout.match(/^\S+(?= +Ready )/gm)).toEqual(nodes);
  expect(up.stdout).not.toContain("silent");
  expect(await keeladm.json("status")).toMatchObject({
    healthy: true,
    etcd: { failuresTolerated: 1 },
    nodes: nodes.map((name) => ({
      name,
      ready: true,
      version,
      role: name.startsWith("control") ? "control-plane" : "worker",
    })),
  });
});

test("a pod reaches one on another node by its Service's name, from its own address", async () => {
  const { page, serverLog, clientAddress } = await fetchAcrossNodes(kubectl, "worker-1", "worker-2");
  expect(page).toBe("hello");
  expect(serverLog).toContain(clientAddress);
});

test("a Service still answers once kube-proxy has restarted", async () => {
  const synced =
    "curl -s http://127.0.0.1:10249/metrics | grep -c '^kubeproxy_sync_full_proxy_rules_duration_seconds_count.*IPv4.* [1-9]'";
  await keeladm.sh("worker-1", "pid=$(pgrep -x kube-proxy); kill $pid; tail --pid $pid -f /dev/null");
  await expect.poll(() => keeladm.sh("worker-1", synced)).toBe("1");
  expect(await keeladm.sh("worker-1", "curl -sk https://10.96.0.1/livez")).toBe("ok");
});

test("a second run changes nothing, and says so", async () => {
  expect((await keeladm.ok("apply")).stdout).toContain("Nothing to do");
  expect(await keeladm.json("plan", "--check")).toMatchObject({ actions: [] });
  expect(await keeladm.json("up")).toMatchObject({ actions: [], nodes: nodes.map((name) => ({ name })) });
});

test("no join token outlives its join, and no key is stored in the cluster", async () => {
  await expect.poll(() => kubectl.ok("get", "secrets", "--all-namespaces", "--output=name")).toBe("");
});

test("exec passes its arguments as they are, and reports each host's status", async () => {
  const words = ["a b", "$HOME", "it's", "back\\slash", "; false", "*", "", "-n", "ünï"];
  const { stdout } = await keeladm.ok("exec", "--pool", "worker", "-o", "json", "--", "printf", "[%s]", ...words);
  const printed = words.map((word) => `[${word}]`).join("");
  expect(JSON.parse(stdout).results).toMatchObject(
    ["worker-1", "worker-2"].map((node) => ({ node, status: 0, stdout: printed })),
  );
  expect(await keeladm.attempt("exec", "--node", "worker-1", "--", "sh", "-c", "exit 255")).toMatchObject({
    status: 1,
    stderr: "worker-1: exited with status 255\n",
  });
});

test("kubeconfig --merge keeps the user's other entries", async () => {
  const path = join(scratchFolder(), "config");
  const other = { name: "five", cluster: { server: "https://other.invalid" } };
  writeFileSync(path, `# mine\napiVersion: v1\nkind: Config\nclusters: [${JSON.stringify(other)}]\n`);
  for (let times = 0; times < 2; times++)
    await succeeding(keeladm.launch(["kubeconfig", "--merge"], { env: { KUBECONFIG: path } }).done);
  const merged = readFileSync(path, "utf8");
  expect(merged).toContain("# mine");
  expect(parse(merged).clusters).toMatchObject([other, { name: "keeladm-five" }]);
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(await readyNodes(await kubectlWith(merged))).toEqual(nodes);
});

test("a host has no way out, no disk of this machine, and no say in its kernel", async () => {
  expect(await keeladm.sh("worker-1", "ip route show default")).toMatch(/^default via 198\.18\.\d+\.1 /);
  const switchRoutes = shell(`nsenter --net='${keeladmHome()}/clusters/five/network' ip route`);
  expect(switchRoutes.trim().split("\n")).toEqual([expect.stringMatching(/^198\.18\.\d+\.0\/24 dev bridge0/)]);
  expect(
    await keeladm.sh("worker-1", "find /dev -type b; test ! -w /proc/sys/vm/swappiness; test ! -w /sys/kernel"),
  ).toBe("");
  expect(await keeladm.sh("worker-1", "setpriv --dump")).not.toMatch(/sys_module|sys_time|sys_boot|sys_rawio/);
  expect(machineState()).toMatchObject({ settings: before.settings, swap: before.swap });
});

test("without root, up says at once what it needs", async () => {
  const result = await start("unshare", ["--user", process.execPath, cliPath, "up", "--name", "unprivileged"]).done;
  expect(result).toMatchObject({
    status: 1,
    stdout: "",
    stderr: expect.stringMatching(/^error: local hosts need root.*\n.*sudo/),
  });
});

test("a second cluster runs beside it, with keys of its own", async () => {
  const second = keeladmWith(["--name", "one"]);
  await second.ok("up", "--from", "packages", "--workers", "0");
  expect((await keeladmWith().json("list")).clusters).toEqual([
    { name: "five", hosts: 5, running: 5 },
    { name: "one", hosts: 1, running: 1 },
  ]);
  const keys =
    "cat /root/.ssh/authorized_keys /etc/ssh/ssh_host_ed25519_key.pub; sha256sum </etc/kubernetes/pki/ca.key";
  const all = `${await second.sh("control-1", keys)}\n${await keeladm.sh("control-1", keys)}`.split("\n");
  expect(new Set(all).size).toBe(6);
  // With no workers, the control plane takes ordinary pods.
  await startPods(await kubectlFor(second), pod("alone", { tolerations: [] }));
  await second.ok("down");
  expect(await readyNodes(kubectl)).toEqual(nodes);
});

test("with etcd's leader killed, the other nodes stay Ready and pods still start", async () => {
  const victim = (await keeladm.json("status")).etcd.members.find(({ leader }) => leader).name;
  const survivors = nodes.filter((name) => name !== victim);
  const readySince = async (client) => {
    const { items } = await client.json("get", "nodes", ...survivors);
    return items.map(({ status }) => status.conditions.find(({ type }) => type === "Ready").lastTransitionTime);
  };
  const earlier = await readySince(kubectl);
  await new LocalHosts(keeladmHome(), "five", never).powerOff(victim);

  await expect.poll(async () => readyNodes(await kubectlFor(keeladm))).toEqual(survivors);
  const through = await kubectlFor(keeladm);
  await startPods(
    through,
    pod("scheduled"),
    pod("on-1", { nodeName: "worker-1" }),
    pod("on-2", { nodeName: "worker-2" }),
  );
  expect(await readySince(through)).toEqual(earlier);
  expect(await keeladm.json("status")).toMatchObject({ healthy: false, etcd: { failuresTolerated: 0 } });

  await keeladm.ok("up");
  await expect.poll(async () => (await keeladm.json("status")).healthy).toBe(true);
});

test("reboot starts a host anew, a control plane too", async () => {
  const bootIds = () => Promise.all(nodes.map((name) => keeladm.sh(name, "cat /proc/sys/kernel/random/boot_id")));
  await kubectl.ok("delete", "pods", "--all");
  const earlier = await bootIds();
  await keeladm.ok("reboot", "--node", "control-2", "--node", "worker-1", "--yes");
  const later = await bootIds();
  expect(nodes.filter((_, index) => earlier[index] !== later[index])).toEqual(["control-2", "worker-1"]);
  expect(await keeladm.json("status")).toMatchObject({ healthy: true });
  expect(await kubectl.ok("get", "nodes")).not.toContain("SchedulingDisabled");
});

test("lowering the count removes a machine, but only with --prune, and its volume only by the cluster's name", async () => {
  expect((await keeladm.ok("up", "--workers", "1")).stderr).toContain("worker-2 is no longer in the file");
  expect(await readyNodes(kubectl)).toEqual(nodes);
  await kubectl.apply(volumeOn("worker-2", "orders"));
  expect(await keeladm.attempt("up", "--prune", "--yes")).toMatchObject({ status: 4 });
  expect((await keeladm.ok("plan", "--prune")).stdout).toContain("destroys the volume of default/orders");
  expect(await readyNodes(kubectl)).toEqual(nodes);
  await keeladm.ok("up", "--prune", "--yes", "--confirm", "five");
  expect(await readyNodes(kubectl)).toEqual(nodes.slice(0, 4));
  expect((await keeladmWith().json("list")).clusters).toEqual([{ name: "five", hosts: 4, running: 4 }]);
  await expect.poll(() => keeladm.sh("worker-1", "ip route show proto 213 | wc -l")).toBe("3");
});

test("down leaves no process, mount, link, namespace or cgroup", async () => {
  const { actions } = await keeladm.json("down", "--dry-run");
  expect(actions).toMatchObject([{ destroys: nodes.slice(0, 4).map((name) => `the machine ${name}`) }]);
  expect(machineState()).not.toEqual(before);
  await keeladm.ok("down");
  expect(machineState()).toEqual(before);
  expect(await keeladmWith().json("list")).toEqual({ clusters: [] });
  expect(await keeladm.json("down")).toEqual({ name: "five", removed: false });
});
