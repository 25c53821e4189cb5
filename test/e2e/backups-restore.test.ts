import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { newAgeKey, openWithAge } from "./support/age.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { startStore, storeKeys } from "./support/seaweedfs.ts";
import { serveSelfJoining } from "./support/self-joined.ts";
import { pod, readyNodes, revisionOf, startPods } from "./support/workloads.ts";

const lab = new Lab("backups-restore");
const { keeladm } = lab;
const path = join(lab.folder, "lab.backup");
let store, key, selfJoining, kubectl;

function write(controlPlane) {
  lab.write({
    controlPlanes: [controlPlane],
    morePools: [selfJoining.pool],
    spec: {
      artifacts: selfJoining.artifacts,
      backups: { every: "15s", keep: 4, recipients: [key.recipient], s3: store.s3 },
    },
  });
}

const secrets = () => kubectl.ok("get", "secrets", "-o", "jsonpath={.items[*].data.value}");
const addSecret = (name) => kubectl.ok("create", "secret", "generic", name, `--from-literal=value=${name}`);
const listed = async () => (await keeladm.json("backup", "list")).backups;

beforeAll(async () => {
  selfJoining = await serveSelfJoining(lab, "cp");
  [store, key] = await Promise.all([startStore({ address: lab.onSegment(254) }), newAgeKey()]);
  write("cp");
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  await addSecret("early");
});

afterAll(async () => {
  await Promise.all([selfJoining?.stop(), store?.stop()]);
  await lab.close();
});

test("a backup for a recipient is opened by age, and by no other key", async () => {
  await keeladm.ok("backup", "--out", path, "--recipient", key.recipient);
  const folder = await openWithAge(path, key.identityFile);
  expect(JSON.parse(readFileSync(join(folder, "manifest.json"), "utf8")).members).toMatchObject([{ name: "cp" }]);
  const refusals = [["--identity"], ["not encrypted to any key", "--identity", (await newAgeKey()).identityFile]];
  for (const [cause, ...flags] of refusals)
    expect(await keeladm.attempt("restore", path, "--in-place", "--yes", ...flags)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(cause),
    });
});

test("a node that joined by itself after the backup registers again after a restore in place", async () => {
  await selfJoining.boot("s1");
  await expect.poll(() => readyNodes(kubectl)).toEqual(["cp", "s1"]);
  await addSecret("late");
  await keeladm.ok("restore", path, "--in-place", "--identity", key.identityFile, "--yes");
  kubectl = await kubectlFor(keeladm);
  expect(await secrets()).toBe(btoa("early"));
  await expect.poll(() => readyNodes(kubectl)).toEqual(["cp", "s1"]);
  expect(
    await lab.atConsole("s1", `grep -rlF '${storeKeys.secretKey}' /etc /opt/keeladm /var/lib/keeladm || true`),
  ).toBe("");
});

test("a snapshot with no keys, as the first release left them, is listed as that and can be restored", async () => {
  const { name } = (await listed()).find((backup) => backup.name.includes("before-restore"));
  await lab.sh("cp", "rm -r /var/lib/keeladm/snapshots-before-restore-*/before-restore-*.keys");
  expect((await listed()).find((backup) => backup.name === name).hasKeys).toBe(false);
  const served = await revisionOf(kubectl);
  expect((await keeladm.ok("restore", name, "--in-place", "--yes")).stderr).toContain("no keys of its own");
  kubectl = await kubectlFor(keeladm);
  expect(await secrets()).toBe(["early", "late"].map(btoa).join(" "));
  // The snapshot is from before the first restore, and the kubelets have seen the revisions after that.
  expect(await revisionOf(kubectl)).toBeGreaterThan(served + 1_000_000);
});

test("with its control plane lost, the cluster comes back from S3 on a new address, and the node finds it", async () => {
  await startPods(kubectl, pod("survivor", { nodeName: "s1" }));
  await addSecret("last");
  const written = Date.now();
  await expect
    .poll(async () => Date.parse((await keeladm.json("status")).backups.last?.createdAt), { interval: 3000 })
    .toBeGreaterThan(written);
  await lab.powerOff("cp");
  await lab.boot("new");
  write("new");
  const before = await store.objects();
  await keeladm.ok("restore", (await listed()).at(-1).name, "--identity", key.identityFile, "--yes");

  kubectl = await kubectlFor(keeladm);
  expect(await secrets()).toBe(["early", "last", "late"].map(btoa).join(" "));
  expect(await lab.atConsole("s1", "cat /etc/keeladm/haproxy.cfg")).toContain(`server ${lab.address("new")} `);
  await expect.poll(() => readyNodes(kubectl)).toEqual(["new", "s1"]);
  await expect.poll(() => kubectl.ok("exec", "survivor", "--", "echo", "here")).toBe("here");
  expect((await kubectl.json("get", "pod", "survivor")).status.containerStatuses).toMatchObject([{ restartCount: 0 }]);
  expect((await kubectl.json("get", "node", "s1")).metadata.annotations).not.toHaveProperty(["keeladm/control-planes"]);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });

  // The new generation sends its own, and leaves the old ones alone.
  await expect
    .poll(async () => (await listed()).some(({ history }) => history === "current"), { interval: 3000 })
    .toBe(true);
  expect(await store.objects()).toEqual(expect.arrayContaining(before));
});
