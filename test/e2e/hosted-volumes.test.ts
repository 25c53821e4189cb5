import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { newAgeKey } from "./support/age.ts";
import { lostWrites } from "./support/pod-load.ts";
import { startStore, storeKeys } from "./support/seaweedfs.ts";
import { Tenant } from "./support/tenant.ts";
import { pod, revisionOf, startPods } from "./support/workloads.ts";

// What becomes of a hosted cluster's data as its members come and go, lose their volumes, and are restored.
const tenant = new Tenant("hosted-volumes");
const { lab, keeladm, inHosting, everything, word, setWord, expectSettled } = tenant;
let load, store;

beforeAll(async () => {
  load = await tenant.create();
});

afterAll(async () => {
  await store?.stop();
  await tenant.close();
});

test("a stopped cluster starts with three replicas, though the run is killed as the first member joins", async () => {
  await tenant.apply({ hosted: { replicas: 0 } });
  expect(await tenant.hosting.pods("lab")).toEqual([]);
  tenant.write({ hosted: { replicas: 3 } });
  const killed = keeladm.launch(["apply", "--yes"]);
  await killed.printed(/add-etcd-member \(/);
  await expect.poll(() => inHosting("logs", "lab-etcd-0"), { interval: 20 }).toContain("lab-etcd-1");
  killed.child.kill("SIGKILL");
  await inHosting("delete", "lease", "lab-lock");
  await keeladm.ok("apply", "--yes");
  expect((await keeladm.json("status")).etcd.failuresTolerated).toBe(1);
});

test("a member that has lost its volume joins anew, and the cluster shrinks to one with every write", async () => {
  await inHosting("delete", "pvc/data-lab-etcd-0", "pod/lab-etcd-0");
  await expect.poll(async () => (await keeladm.ok("plan")).stdout).toContain("has lost its volume");
  await keeladm.ok("apply", "--yes");
  expect((await keeladm.json("status")).etcd.failuresTolerated).toBe(1);
  await tenant.apply();
  expect((await keeladm.json("status")).etcd.members).toMatchObject([{ name: "lab-etcd-0", healthy: true }]);
  expect(await inHosting("get", "pvc", "-o", "jsonpath={.items[*].metadata.name}")).toBe(
    "data-lab-etcd-0 lab-snapshots",
  );
  await load.awaitWrite();
  expect(await lostWrites(load, tenant.kubectl)).toEqual([]);
  await expectSettled();
});

test("a backup takes it back in place, and the snapshot from before that forward again", async () => {
  const path = join(lab.folder, "backup.tar");
  await keeladm.ok("backup", "--out", path);
  await setWord("second");
  expect(await keeladm.attempt("restore", path, "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("--in-place"),
  });
  await keeladm.ok("restore", path, "--in-place", "--yes");
  expect(await word()).toBe("first");
  const { name } = (await keeladm.json("backup", "list")).backups.find((each) => each.name.includes("before-restore"));
  const served = await revisionOf(tenant.kubectl);
  await keeladm.ok("restore", name, "--in-place", "--yes");
  expect(await word()).toBe("second");
  expect(await revisionOf(tenant.kubectl)).toBeGreaterThan(served + 1_000_000);
  await load.awaitWrite();
  await startPods(tenant.kubectl, pod("after"));
  await expectSettled();
});

test("an only member that has lost its volume starts no empty cluster, and a backup from S3 brings it back", async () => {
  const key = await newAgeKey();
  store = await startStore({ address: tenant.hosting.lab.onSegment(254) });
  await tenant.apply({ spec: { backups: { recipients: [key.recipient], s3: store.s3 } } });
  const [object] = await store.objects();
  expect(await keeladm.json("status")).toMatchObject({ healthy: true });

  await inHosting("delete", "pvc/data-lab-etcd-0", "pod/lab-etcd-0");
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("etcd has lost its quorum"),
  });
  await keeladm.ok("restore", object, "--in-place", "--identity", key.identityFile, "--yes");
  expect(await word()).toBe("second");
  await expectSettled();
});

test("diagnose has the pods' logs, and none of the keys", async () => {
  const path = join(lab.folder, "evidence.tar.gz");
  await keeladm.ok("diagnose", "--out", path);
  expect(execFileSync("tar", ["-tzf", path], { encoding: "utf8" })).toContain("lab-etcd-0.etcd.log");
  const text = execFileSync("tar", ["-xzOf", path], { encoding: "utf8", maxBuffer: 2 ** 30 });
  const { data } = await tenant.hosting.kubectl.json("get", "secret", "lab-keys", "--namespace=lab");
  const secrets = [storeKeys.secretKey, data["ca.key"], atob(data["ca.key"]).split("\n")[1]];
  expect(secrets.filter((secret) => text.includes(secret))).toEqual([]);
});

test("destroy also takes what the restores have kept", async () => {
  await keeladm.ok("destroy", "--confirm", "lab");
  await expect.poll(everything).not.toMatch(/\/(data-)?lab-/);
});
