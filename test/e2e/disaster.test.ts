import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import {
  fetchAcrossNodes,
  listEtcdMembers,
  pod,
  readyNodes,
  revisionOf,
  startPods,
  votersIn,
} from "./support/workloads.ts";

const lab = new Lab("disaster");
const { keeladm } = lab;
const backupPath = join(lab.folder, "lab.backup");
const names = (prefix) => Array.from({ length: 20 }, (_, index) => `${prefix}-${index}`);
const configMap = (name) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, labels: { test: "kept" } },
  data: { value: `of ${name}` },
});

async function stored(kubectl) {
  const { items } = await kubectl.json("get", "configmaps", "--selector=test=kept");
  return Object.fromEntries(items.map(({ metadata, data }) => [metadata.name, data.value]));
}

const valuesOf = (list) => Object.fromEntries(list.map((name) => [name, `of ${name}`]));
let kubectl;

beforeAll(async () => {
  await lab.boot("cp1", "cp2", "cp3", "w1");
  lab.write({ controlPlanes: ["cp1", "cp2", "cp3"], workers: ["w1"], spec: { backups: { every: "5s", keep: 2 } } });
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  await kubectl.apply(...names("early").map(configMap));
});

afterAll(() => lab.close());

test("each control plane takes snapshots on the schedule, and keeps the newest", async () => {
  const snapshots = async (name) => (await lab.sh(name, "ls /var/lib/keeladm/snapshots/*.db")).split("\n");
  for (const name of ["cp1", "cp2", "cp3"]) await expect.poll(async () => (await snapshots(name)).length).toBe(2);
  const [oldest] = await snapshots("cp1");
  await expect.poll(() => snapshots("cp1")).not.toContain(oldest);
  lab.write({ controlPlanes: ["cp1", "cp2", "cp3"], workers: ["w1"] });
  await keeladm.ok("apply");
  expect(
    JSON.parse(await lab.sh("cp1", `etcdutl snapshot status -w json ${(await snapshots("cp1")).at(-1)}`)).totalKey,
  ).toBeGreaterThan(20);
});

describe("recover", () => {
  test("is refused while there is a quorum", async () => {
    expect(await keeladm.attempt("recover", "--from", "cp3", "--yes")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("has its quorum"),
    });
  });

  test("comes back from two of three lost, with every object", async () => {
    await lab.powerOff("cp1", "cp2");
    expect(await keeladm.attempt("apply")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("keeladm recover"),
    });
    await keeladm.ok("recover", "--from", "cp3", "--yes");
    kubectl = await kubectlFor(keeladm);
    expect(await stored(kubectl)).toEqual(valuesOf(names("early")));
    await kubectl.apply(...names("late").map(configMap));
  });

  test("the two, back with their old data and a quorum of their own, are wiped and join again", async () => {
    await lab.boot("cp1", "cp2");
    await keeladm.ok("apply", "--yes");
    expect(votersIn(await lab.sh("cp1", listEtcdMembers))).toEqual(["cp1", "cp2", "cp3"]);
    kubectl = await kubectlFor(keeladm, "--server", lab.address("cp1"));
    expect(await stored(kubectl)).toEqual(valuesOf([...names("early"), ...names("late")]));
  });
});

describe("backup and restore", () => {
  let lastRevision;

  test("a backup is one private file", async () => {
    await startPods(kubectl, pod("survivor", { nodeName: "w1" }));
    await keeladm.ok("backup", "--out", backupPath);
    expect(statSync(backupPath).mode & 0o777).toBe(0o600);
    await kubectl.apply(configMap("after-the-backup"));
    lastRevision = await revisionOf(kubectl);
  });

  test("is refused onto a running cluster, and while an old member answers", async () => {
    expect(await keeladm.attempt("restore", backupPath, "--yes")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("still holds an etcd member"),
    });
    await lab.powerOff("cp1", "cp2");
    await lab.boot("new1", "new2", "new3");
    lab.write({ controlPlanes: ["new1", "new2", "new3"], workers: ["w1"] });
    expect(await keeladm.attempt("restore", backupPath, "--yes")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining(`still answers at ${lab.address("cp3")}`),
    });
    await lab.powerOff("cp3");
  });

  test("apply makes no new cluster beside the old one's workers", async () => {
    expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("keeladm restore"),
    });
  });

  test("a damaged backup is refused, and no host changes", async () => {
    const whole = readFileSync(backupPath);
    const flipped = Buffer.from(whole);
    flipped[whole.length >> 1] ^= 1;
    const newer = Buffer.from(whole.toString("latin1").replace(/"formatVersion": \d/, '"formatVersion": 9'), "latin1");
    for (const [bytes, cause] of [
      [flipped, "checksum of snapshot.db"],
      [whole.subarray(0, whole.length >> 1), "damaged"],
      [newer, "newer keeladm"],
    ]) {
      writeFileSync(`${backupPath}.bad`, bytes);
      expect(await keeladm.attempt("restore", `${backupPath}.bad`, "--yes")).toMatchObject({
        status: 4,
        stderr: expect.stringContaining(cause),
      });
    }
    expect(await lab.sh("new1", "ls -d /var/lib/keeladm 2>/dev/null || true")).toBe("");
  });

  test("rebuilds the control planes on new addresses, and the worker comes back with its pod", async () => {
    await keeladm.ok("restore", backupPath, "--yes");
    kubectl = await kubectlFor(keeladm);
    expect(await stored(kubectl)).toEqual(valuesOf([...names("early"), ...names("late")]));
    expect(await revisionOf(kubectl)).toBeGreaterThan(lastRevision + 1_000_000);
    expect(votersIn(await lab.sh("new1", listEtcdMembers))).toEqual(["new1", "new2", "new3"]);
    expect(await readyNodes(kubectl)).toEqual(["new1", "new2", "new3", "w1"]);
    expect((await fetchAcrossNodes(kubectl, "w1", "new2")).page).toBe("hello");
    expect((await kubectl.json("get", "pod", "survivor")).status.containerStatuses).toMatchObject([
      { ready: true, restartCount: 0 },
    ]);
    expect(await keeladm.json("plan", "--prune")).toMatchObject({ actions: [], warnings: [] });
  });
});
