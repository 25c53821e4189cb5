import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { newAgeKey, openWithAge } from "./support/age.ts";
import { kubectlFor } from "./support/cli.ts";
import { accepted, keepCredentials, keyOfSecret, refused, statusForToken } from "./support/credentials.ts";
import { compactEtcd, fillEtcd, writeBulk } from "./support/fill-etcd.ts";
import { Lab } from "./support/lab.ts";
import { oldestVersion, packages, previousVersion, report, version } from "./support/machine.ts";
import { installPublished, kernel, publishPackages } from "./support/packages.ts";
import { refusalsSince, startPodLoad } from "./support/pod-load.ts";
import { serveContainerd2 } from "./support/runtime-upgrade.ts";
import { startStore } from "./support/seaweedfs.ts";
import { readyNodes, startControlledPod } from "./support/workloads.ts";

// Ten years of one cluster. A pod on the worker writes twice a second throughout, and each test starts where the last one ended.
const lab = new Lab("lifecycle", oldestVersion);
const { keeladm } = lab;
const three = ["cp1", "cp2", "cp3"];
const nodes = [...three, "w1"];
const slow = { timeout: 20 * 60_000 };
let store, key, containerd, kubectl, revoked, load;

const file = { controlPlanes: three, version: oldestVersion, runtime: {}, every: "2m" };
function write(change = {}) {
  const { controlPlanes, version: wanted, runtime, every } = Object.assign(file, change);
  lab.write({
    controlPlanes,
    workers: ["w1"],
    // So that a pod which is drained from the worker has somewhere to go.
    control: { schedulable: true },
    spec: {
      kubernetes: { version: wanted, etcd: { extraArgs: { "quota-backend-bytes": `${96 * 1024 ** 2}` } } },
      backups: { every, keep: 3, recipients: [key.recipient], s3: store.s3 },
      artifacts: containerd.spec.artifacts,
      runtime,
    },
  });
}

const leader = async () => (await keeladm.json("etcd", "status")).members.find(({ role }) => role === "leader").name;
const newKubectl = async () => (kubectl = await kubectlFor(keeladm));

/** Runs `work`, in which nobody may be refused for their credentials, nor the pod go unanswered for long. */
async function underLoad(title, work, { longestSeconds = 15 } = {}) {
  const began = Date.now();
  const result = await work();
  await load.awaitWrite();
  const outcomes = await load.since(began);
  const times = [began, ...outcomes.filter(({ failure }) => !failure).map(({ at }) => at)];
  const longest = Math.max(...times.slice(1).map((time, index) => time - times[index])) / 1000;
  const [seconds, failed] = [Math.round((Date.now() - began) / 1000), outcomes.length + 1 - times.length];
  report(
    `${title}: ${seconds} s, ${failed} of ${outcomes.length} requests failed, at most ${longest} s between answers`,
  );
  expect(await refusalsSince(began, { lab, load, controlPlanes: three, nodes })).toEqual([]);
  expect(longest).toBeLessThan(longestSeconds);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
  return result;
}

/** No node may be taken for dead either, since its pods would leave their Services. */
async function rotate(what) {
  const began = Date.now();
  const result = await underLoad(`rotate ${what}`, () => keeladm.ok("rotate", what, "--yes"));
  const { items } = await (
    await kubectlFor(keeladm)
  ).json("get", "events", "--field-selector=reason=NodeNotReady,source=node-controller");
  expect(items.filter(({ lastTimestamp }) => Date.parse(lastTimestamp) >= began)).toEqual([]);
  return result;
}

beforeAll(async () => {
  for (const each of [previousVersion, version]) await packages(each);
  [key, containerd] = [await newAgeKey(), await serveContainerd2()];
  await lab.boot(...nodes);
  store = await startStore({ address: lab.onSegment(254) });
  write();
  await keeladm.ok("apply");
  await newKubectl();
  load = await startPodLoad(lab, kubectl, "w1");
  await kubectl.ok("create", "secret", "generic", "vault", "--from-literal=word=open-sesame");
});

afterAll(async () => {
  containerd?.stop();
  await store?.stop();
  await lab.close();
});

test("one apply takes containerd from 1.7 to 2, and Kubernetes through two minor versions", slow, async () => {
  write({ version, runtime: containerd.spec.runtime });
  await underLoad("upgrade", () => keeladm.ok("apply", "--yes"));
  expect((await kubectl.json("get", "nodes")).items.map(({ status }) => status.nodeInfo)).toMatchObject(
    nodes.map(() => ({
      kubeletVersion: `v${version}`,
      containerRuntimeVersion: expect.stringContaining("containerd://2."),
    })),
  );
});

test("reboot takes the control planes in turn, etcd's leader last", slow, async () => {
  const last = await leader();
  const { rebooted } = await underLoad("reboot", () =>
    lab.withFirmware(() => keeladm.ok("reboot", "--pool", "control", "--yes")),
  );
  expect([rebooted.toSorted(), rebooted.at(-1)]).toEqual([three, last]);
});

test("patch reaches every host, and reboots the drained worker for its kernel", slow, async () => {
  for (const name of nodes) {
    const [old, next] = [1, 2].map((number) => (name === "w1" ? kernel(number) : `tool ${number} /opt/tool`));
    await installPublished(lab, name, old);
    await publishPackages(lab, name, next);
  }
  const { metadata } = await startControlledPod(kubectl, "app", "w1");
  // The pod that measures goes down with the worker.
  const { rebooted } = await underLoad("patch", () => lab.withFirmware(() => keeladm.ok("patch", "--yes")), {
    longestSeconds: Infinity,
  });
  expect(rebooted).toEqual(["w1"]);
  for (const name of three) expect(await lab.sh(name, "cat /opt/tool")).toBe("2");
  await kubectl.ok("rollout", "status", "statefulset/app", "--timeout=240s");
  expect((await kubectl.json("get", "pod", "app-0")).metadata.uid).not.toBe(metadata.uid);
});

test("the CAs are rotated, and the old ones refused", slow, async () => {
  const answers = await keepCredentials(lab, "cp2", "w1");
  expect(await answers()).toEqual(accepted);
  const [{ id }] = (await keeladm.json("kubeconfig", "list")).kubeconfigs;
  expect((await rotate("ca")).stderr).toContain(`the kubeconfig ${id}`);
  expect(await answers()).toEqual(refused);
  expect((await kubectl.attempt("get", "nodes")).stderr).toContain("You must be logged in");
  await newKubectl();
  expect(await kubectl.ok("exec", "app-0", "--", "echo", "hello")).toBe("hello");
});

test("so is the key of the service accounts", slow, async () => {
  const token = await kubectl.ok("create", "token", "default");
  const statuses = () => Promise.all(three.map((name) => statusForToken(lab, name, token)));
  expect(await statuses()).toEqual(["403", "403", "403"]);
  await rotate("service-account-key");
  expect(await statuses()).toEqual(["401", "401", "401"]);
});

test("and that of the Secrets", slow, async () => {
  const old = await keyOfSecret(lab, "cp1", "vault");
  await rotate("secrets-key");
  expect(await keyOfSecret(lab, "cp1", "vault")).not.toBe(old);
  for (const name of three)
    expect(await lab.sh(name, "cat /etc/kubernetes/pki/keeladm-encryption.yaml")).not.toContain(`${old}\n`);
});

test("a full etcd takes writes again after apply, and defrag shrinks each member, the leader last", slow, async () => {
  await fillEtcd(kubectl);
  expect(await keeladm.json("status")).toMatchObject({ healthy: false });
  await keeladm.ok("apply");
  await kubectl.ok("delete", "configmap", "bulk");
  await load.awaitWrite();

  await writeBulk(kubectl, Array(40).fill("bulk"));
  await kubectl.ok("delete", "configmap", "bulk");
  await compactEtcd(lab, "cp1");
  const [last, { members }] = [await leader(), await keeladm.json("etcd", "status")];
  const { actions } = await underLoad("etcd defrag", () => keeladm.json("etcd", "defrag"));
  expect([actions.length, actions.at(-1).node]).toEqual([3, last]);
  for (const [index, { bytes }] of (await keeladm.json("etcd", "status")).members.entries())
    expect(bytes).toBeLessThan(members[index].bytes / 2);
});

/** Waits for a backup in S3 that is begun after now, and returns its name with the writes that it must hold. */
async function nextBackup() {
  const now = Date.now();
  await expect
    .poll(async () => Date.parse((await keeladm.json("status")).backups.last?.createdAt), { interval: 5000 })
    .toBeGreaterThan(now + 2000);
  const { name } = (await keeladm.json("status")).backups.last;
  const folder = await openWithAge(await store.download(`${name}.tar.age`), key.identityFile);
  const { createdAt } = JSON.parse(readFileSync(join(folder, "manifest.json"), "utf8"));
  expect(Date.parse(createdAt)).toBeGreaterThan(now);
  return { name, createdAt: Date.parse(createdAt) };
}

const storedWrites = async () =>
  new Set((await kubectl.ok("get", "configmaps", "--namespace=load", "--output=name")).match(/write-\d+/g));
const acknowledged = async (from, until) =>
  (await load.since(from)).flatMap(({ at, written }) => (written && at < until ? written : []));
let lost;

test("a restore in place takes the cluster back, but not a revocation", slow, async () => {
  revoked = await kubectlFor(keeladm);
  write({ every: "30s" });
  await keeladm.ok("apply");
  const { name, createdAt } = await nextBackup();
  await kubectl.ok("create", "configmap", "mistake");
  await keeladm.ok("kubeconfig", "revoke", (await keeladm.json("kubeconfig", "list")).kubeconfigs.at(-1).id);
  await keeladm.ok("restore", name, "--in-place", "--identity", key.identityFile, "--yes");
  lost = { from: createdAt, until: Date.now() };
  await newKubectl();
  expect((await kubectl.attempt("get", "configmap", "mistake")).stderr).toContain("NotFound");
  expect((await revoked.attempt("get", "nodes")).stderr).toContain("Forbidden");
  expect(
    (await keeladm.json("backup", "list")).backups.filter((each) => each.name.includes("before-restore")),
  ).toHaveLength(3);
  await load.awaitWrite();
});

test(
  "with every control plane lost, the file and the age key bring back each write from before the backup",
  slow,
  async () => {
    const { name, createdAt } = await nextBackup();
    await lab.powerOff(...three);
    const fresh = ["new1", "new2", "new3"];
    await lab.bootFrom((await packages(version)).hostImage, ...fresh);
    rmSync(lab.knownHostsFile);
    write({ controlPlanes: fresh, every: "6h" });
    expect((await keeladm.ok("backup", "list")).stdout).toContain(name);
    await keeladm.ok("restore", name, "--identity", key.identityFile, "--yes");

    await newKubectl();
    // The restore in place gave up those between its own backup and its end.
    const wanted = [...(await acknowledged(0, lost.from)), ...(await acknowledged(lost.until, createdAt))];
    const stored = await storedWrites();
    report(`${wanted.length} writes were acknowledged before the backup`);
    expect(wanted.length).toBeGreaterThan(500);
    expect(wanted.filter((each) => !stored.has(each))).toEqual([]);
    expect(atob((await kubectl.json("get", "secret", "vault")).data.word)).toBe("open-sesame");
    expect(await readyNodes(kubectl)).toEqual([...fresh, "w1"]);
    await load.awaitWrite();
    await expect.poll(() => keeladm.json("status")).toMatchObject({ healthy: true });
    expect(await keeladm.json("plan", "--prune")).toMatchObject({ actions: [] });
  },
);
