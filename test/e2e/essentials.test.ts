import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { watchEtcd } from "./support/etcd-log.ts";
import { Lab } from "./support/lab.ts";
import { packages, previousVersion, version } from "./support/machine.ts";
import {
  fetchAcrossNodes,
  listEtcdMembers,
  networkPolicy,
  pod,
  readyNodes,
  serve,
  startControlledPod,
  startPods,
  storedSecret,
  votersIn,
} from "./support/workloads.ts";

// One cluster from its making to its end. Each test starts from where the last one left it.
const lab = new Lab("essentials", previousVersion);
const { keeladm } = lab;
const three = ["cp1", "cp2", "cp3"];

const write = (controlPlanes, wanted) =>
  lab.write({ controlPlanes, workers: ["w1"], spec: { kubernetes: { version: wanted } } });
const kubectlAt = (name) => kubectlFor(keeladm, "--server", lab.address(name));
const voters = async (name) => votersIn(await lab.sh(name, listEtcdMembers));
const note = (kubectl, name) => kubectl.ok("create", "configmap", name, `--from-literal=value=${name}`);
const notes = (kubectl) => kubectl.ok("get", "configmaps", "--output=jsonpath={.items[*].data.value}");
const newImage = async () => (await packages(version)).hostImage;

beforeAll(() => lab.boot(...three, "w1"));
afterAll(() => lab.close());

test("apply makes a cluster whose pods reach each other by name, and a second run finds nothing to do", async () => {
  write(["cp1"], previousVersion);
  await keeladm.ok("apply");
  const kubectl = await kubectlFor(keeladm);
  expect(await readyNodes(kubectl)).toEqual(["cp1", "w1"]);
  expect((await keeladm.ok("apply")).stdout).toContain("Nothing to do");
  expect((await fetchAcrossNodes(kubectl, "w1", "cp1")).page).toBe("hello");
  await note(kubectl, "1-made");
});

test("it is safe unasked: a policy denies, etcd holds no Secret as text, and logs come from a verified kubelet", async () => {
  const kubectl = await kubectlFor(keeladm);
  const from = [{ podSelector: { matchLabels: { app: "friend" } } }];
  const policy = networkPolicy("web", { podSelector: { matchLabels: { app: "web" } }, ingress: [{ from }] });
  const clients = ["friend", "stranger"].map((name) => pod(name, { nodeName: "cp1" }));
  await startPods(kubectl, policy, pod("web", { nodeName: "w1" }, serve), ...clients);
  const addressOf = async (name) => (await kubectl.json("get", "pod", name)).status.podIP;
  const fetchPage = `timeout 2 wget -qO- http://${await addressOf("web")} || echo denied`;
  await expect.poll(() => kubectl.ok("exec", "friend", "--", "sh", "-c", fetchPage)).toBe("hello");
  expect(await kubectl.ok("exec", "stranger", "--", "sh", "-c", fetchPage)).toBe("denied");

  expect(await kubectl.ok("logs", "web")).toContain(await addressOf("friend"));
  const flags = await lab.sh("cp1", "ps -o args= -C kube-apiserver");
  expect(flags).toContain("--kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt");

  await kubectl.ok("create", "secret", "generic", "vault", "--from-literal=word=open-sesame");
  const stored = await storedSecret(lab, "cp1", "vault");
  expect([stored.startsWith("k8s:enc:secretbox:"), stored.includes("open-sesame")]).toEqual([true, false]);
  await kubectl.ok("delete", "pod", "web", "friend", "stranger", "--wait=false");
});

test("two control planes are added, and the worker's balancer follows", async () => {
  write(three, previousVersion);
  await keeladm.ok("apply");
  expect(await voters("cp3")).toEqual(three);
  expect(await notes(await kubectlAt("cp3"))).toBe("1-made");
  await expect.poll(() => lab.sh("w1", "grep -c '^  server' /etc/keeladm/haproxy.cfg")).toBe("3");
});

test("an upgrade reaches every node, drains the worker, and never stops etcd's leader", async () => {
  const kubectl = await kubectlAt("cp1");
  const { metadata } = await startControlledPod(kubectl, "app", "w1");
  const etcdEvents = await watchEtcd(lab, three);
  write(three, version);
  await keeladm.ok("apply", "--yes");

  expect((await etcdEvents()).stoppedAsFollowers).toEqual(three);
  expect(await keeladm.json("status")).toMatchObject({ healthy: true, nodes: Array(4).fill({ ready: true, version }) });
  for (const name of three)
    expect(JSON.parse(await (await kubectlAt(name)).ok("get", "--raw=/version")).gitVersion).toContain(`v${version}`);
  await kubectl.ok("rollout", "status", "statefulset/app", "--timeout=240s");
  expect((await kubectl.json("get", "pod", "app-0")).metadata.uid).not.toBe(metadata.uid);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});

test("with etcd's leader lost the others take writes, and a reinstalled host takes its place", async () => {
  const lost = (await keeladm.json("status")).etcd.members.find(({ leader }) => leader).name;
  const kubectl = await kubectlAt(three.find((name) => name !== lost));
  await lab.powerOff(lost);
  // A write that crosses the election can be refused and yet be stored, so this is one that can be repeated.
  const duringLoss = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "2-lost" }, data: { value: "2-lost" } };
  await expect.poll(() => kubectl.apply(duringLoss)).toMatchObject({ status: 0 });
  expect(await keeladm.json("status")).toMatchObject({ healthy: false, etcd: { failuresTolerated: 0 } });

  await lab.reinstall(lost, await newImage());
  await keeladm.ok("replace", lost, "--yes");
  expect(await voters(lost)).toEqual(three);
  expect(await notes(await kubectlAt(lost))).toBe("1-made 2-lost");
  expect(await keeladm.json("status")).toMatchObject({ healthy: true, etcd: { failuresTolerated: 1 } });
});

test("with every control plane lost, a backup brings the cluster back on a new host, and the worker's pod runs on", async () => {
  const backup = join(lab.folder, "backup");
  const earlier = await kubectlAt("cp1");
  const { status } = await earlier.json("get", "pod", "app-0");
  await keeladm.ok("backup", "--out", backup);
  await note(earlier, "3-too-late");
  await lab.powerOff(...three);

  await lab.bootFrom(await newImage(), "new");
  write(["new"], version);
  await keeladm.ok("restore", backup, "--yes");
  const kubectl = await kubectlFor(keeladm);
  expect(await notes(kubectl)).toBe("1-made 2-lost");
  expect(await voters("new")).toEqual(["new"]);
  expect(atob((await kubectl.json("get", "secret", "vault")).data.word)).toBe("open-sesame");
  expect(await readyNodes(kubectl)).toEqual(["new", "w1"]);
  await startControlledPod(kubectl, "after", "w1");
  expect((await kubectl.json("get", "pod", "app-0")).status.containerStatuses).toMatchObject([
    { ready: true, containerID: status.containerStatuses[0].containerID },
  ]);
  expect(await keeladm.json("plan", "--prune")).toMatchObject({ actions: [] });
});

test("destroy takes the cluster off its hosts", async () => {
  await keeladm.ok("destroy", "--confirm", "lab");
  const leftovers =
    "find /var/lib/keeladm /etc/kubernetes /var/lib/etcd /var/log/kubernetes /usr/lib/cni/keeladm* -type f 2>/dev/null; ps -o comm= -C kubelet,etcd; nft list chains | grep keeladm";
  for (const name of ["new", "w1"]) expect(await lab.sh(name, `set +e; ${leftovers}; true`)).toBe("");
});
