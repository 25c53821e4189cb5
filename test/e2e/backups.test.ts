import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { newAgeKey, openWithAge } from "./support/age.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { startStore, storeKeys } from "./support/seaweedfs.ts";
import { listEtcdMembers, readyNodes, votersIn } from "./support/workloads.ts";

const lab = new Lab("backups");
const { keeladm } = lab;
const controlPlanes = ["cp1", "cp2", "cp3"];
const every = 10;
let store, key, kubectl;

function write({ workers = [], s3 = {}, ...backups } = {}) {
  const spec = {
    backups: { every: `${every}s`, keep: 3, recipients: [key.recipient], s3: { ...store.s3, ...s3 }, ...backups },
  };
  lab.write({ controlPlanes, workers, spec });
}

const listed = async () => (await keeladm.json("backup", "list")).backups;
const newest = async () => (await store.objects()).at(-1);
const secrets = () => kubectl.ok("get", "secrets", "-o", "jsonpath={.items[*].data.value}");
const addSecret = (name) => kubectl.ok("create", "secret", "generic", name, `--from-literal=value=${name}`);

beforeAll(async () => {
  await lab.boot(...controlPlanes);
  [store, key] = await Promise.all([startStore({ address: lab.onSegment(254) }), newAgeKey()]);
  write();
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  await addSecret("early");
});

afterAll(async () => {
  await store?.stop();
  await lab.close();
});

describe("on the schedule", () => {
  test("wrong keys fail the apply, show in no output, and leave the old ones at work", async () => {
    const wrong = join(lab.folder, "wrong");
    writeFileSync(wrong, "not-the-secret");
    write({ s3: { secretKey: { fromFile: wrong } } });
    const { status, stdout, stderr } = await keeladm.attempt("apply", "--verbose");
    expect([status, stderr]).toEqual([1, expect.stringContaining("SignatureDoesNotMatch")]);
    for (const secret of ["not-the-secret", storeKeys.accessKey]) expect(stdout + stderr).not.toContain(secret);
    write();
    expect((await keeladm.json("plan")).actions).toEqual([]);
  });

  test("the cluster sends one backup in each period, keeps the newest, and age opens it", async () => {
    await expect.poll(async () => (await store.objects()).length).toBe(3);
    const [oldest] = await store.objects();
    await expect.poll(() => store.objects()).toSatisfy((names) => names.length === 3 && !names.includes(oldest));
    const times = (await listed()).filter(({ node }) => node === null).map(({ createdAt }) => Date.parse(createdAt));
    for (const [index, time] of times.slice(1).entries())
      expect(time - times[index]).toBeGreaterThanOrEqual(every * 500);

    const folder = await openWithAge(await store.download(await newest()), key.identityFile);
    expect(readFileSync(join(folder, "pki/ca.key"), "utf8").trim()).toBe(
      await lab.sh("cp1", "cat /etc/kubernetes/pki/ca.key"),
    );
    expect(readFileSync(join(folder, "snapshot.db")).includes("/registry/secrets/default/early")).toBe(true);
    const { healthy, backups } = await keeladm.json("status");
    expect([healthy, backups.overdue]).toEqual([true, false]);
    expect(await store.objects()).toContain(`${backups.last.name}.tar.age`);
  });

  test("a diagnosis has the sender's log, and none of its keys", async () => {
    const path = join(lab.folder, "diagnosis.tar.gz");
    await keeladm.ok("diagnose", "--out", path);
    const text = execFileSync("tar", ["-xzOf", path], { encoding: "utf8", maxBuffer: 2 ** 28 });
    expect(text).toContain("sent lab-");
    for (const secret of Object.values(storeKeys)) expect(text.includes(secret)).toBe(false);
  });

  test("another control plane steps in for a leader that sends nothing", async () => {
    const { name } = (await keeladm.json("status")).etcd.members.find(({ leader }) => leader);
    await lab.sh(name, "systemctl stop keeladm-snapshot.timer keeladm-snapshot.service");
    const last = await newest();
    await expect.poll(newest).not.toBe(last);
    await lab.sh(name, "systemctl start keeladm-snapshot.timer");
  });

  test("with the store away, status turns unhealthy and says why, and snapshots go on", async () => {
    await store.stop();
    await expect
      .poll(async () => (await keeladm.attempt("status", "--check")).stdout, { interval: 5000 })
      .toMatch(/overdue.*ECONNREFUSED/);
    const { status, stdout } = await keeladm.attempt("backup", "list", "-o", "json");
    const { backups, problems } = JSON.parse(stdout);
    expect([status, problems.length]).toEqual([1, 1]);
    expect(Date.now() - Date.parse(backups.at(-1).createdAt)).toBeLessThan(4 * every * 1000);
  });
});

describe("a restore in place", () => {
  let snapshot;

  test("is from a snapshot on a host, and a plan of it changes nothing", async () => {
    lab.write({ controlPlanes });
    await keeladm.ok("apply", "--yes");
    expect(await lab.sh("cp1", "ls /var/lib/keeladm")).not.toContain("backups.json");
    snapshot = (await listed()).findLast(({ node }) => node === "cp2").name;
    await addSecret("late");
    await lab.boot("w1");
    lab.write({ controlPlanes, workers: ["w1"] });
    await keeladm.ok("apply");
    const { actions } = await keeladm.json("restore", snapshot, "--in-place", "--dry-run");
    const kinds = ["save-present-state", "prepare-restore", "stop-control-plane", "restore-etcd", "appoint-founder"];
    expect(actions.map(({ kind }) => kind)).toEqual(kinds.flatMap((kind) => [kind, kind, kind]));
    expect(await secrets()).toBe(["early", "late"].map(btoa).join(" "));
  });

  test("that is killed with every control plane stopped is finished by the same command, and by no apply", async () => {
    const running = keeladm.launch(["restore", snapshot, "--in-place", "--yes"]);
    await running.printed(/^(?![-+~] ).*restore-etcd/m);
    running.child.kill("SIGKILL");
    await running.done;
    await expect
      .poll(async () => (await keeladm.attempt("apply", "--yes")).stderr)
      .toContain("restore --in-place` again");

    await keeladm.ok("restore", snapshot, "--in-place", "--yes");
    kubectl = await kubectlFor(keeladm);
    expect(await secrets()).toBe(btoa("early"));
    expect(votersIn(await lab.sh("cp1", listEtcdMembers))).toEqual(controlPlanes);
    // The worker joined after the snapshot.
    expect(await readyNodes(kubectl)).toEqual([...controlPlanes, "w1"]);
    expect(await keeladm.json("plan", "--prune")).toMatchObject({ actions: [], warnings: [] });
  });

  test("has left the state from before it on each control plane", async () => {
    const saved = (await listed()).filter(({ name }) => name.includes(":before-restore-"));
    expect(saved.map(({ node, hasKeys }) => `${node} ${hasKeys}`).sort()).toEqual(
      controlPlanes.map((name) => `${name} true`),
    );
    await lab.sh(
      "cp3",
      "grep -qa /registry/secrets/default/late /var/lib/keeladm/snapshots-before-restore-*/before-restore-*.db",
    );
  });
});
