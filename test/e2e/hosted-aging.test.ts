import { afterAll, beforeAll, expect, test } from "vitest";
import { oldestVersion, previousVersion, version } from "./support/machine.ts";
import { lostWrites } from "./support/pod-load.ts";
import { Tenant } from "./support/tenant.ts";

// A hosted cluster that was made long ago, without encryption.
const tenant = new Tenant("hosted-aging", oldestVersion);
const { lab, keeladm, inHosting, word, storedWords, expectSettled } = tenant;
const today = { kubernetes: { version, encryptSecrets: true } };
let load;

const loadLogs = () => tenant.kubectl.ok("logs", "--namespace=load", "daemonset/load");
const failuresTolerated = async () => (await keeladm.json("status")).etcd.failuresTolerated;

async function expectEveryWrite() {
  await load.awaitWrite();
  expect(await lostWrites(load, tenant.kubectl)).toEqual([]);
  await expectSettled();
}

beforeAll(async () => {
  load = await tenant.create({ kubernetes: { encryptSecrets: false } });
});

afterAll(() => tenant.close());

test("one run takes it through two minor versions", async () => {
  for (const each of [previousVersion, version]) await tenant.prepare({ kubernetes: { version: each } });
  await tenant.apply({ spec: { kubernetes: { version } } });
  const { nodes, healthy } = await keeladm.json("status");
  expect([healthy, nodes[0].version]).toEqual([true, version]);
  expect((await tenant.kubectl.json("version")).serverVersion.gitVersion).toBe(`v${version}`);
  await expectEveryWrite();
});

test("turning encryption on rewrites the Secrets that it had", async () => {
  expect(await storedWords()).not.toContain("k8s:enc:");
  await tenant.apply({ spec: today });
  expect(await storedWords()).toContain("k8s:enc:secretbox");
  expect(await word()).toBe("first");
  await expectEveryWrite();
});

test("a worker that is switched off and on finds the API and opens its tunnel again", async () => {
  const restarts = async () =>
    (await tenant.kubectl.json("get", "pods", "--namespace=load")).items[0].status.containerStatuses[0].restartCount;
  const before = await restarts();
  await lab.powerOff("w1");
  await lab.boot("w1");
  await expect.poll(restarts).toBeGreaterThan(before);
  await load.awaitWrite();
  await expect.poll(loadLogs).toContain("Starting to serve");
  await expectSettled();
});

test("an only member whose volume is bound to a new claim keeps its data", async () => {
  await tenant.apply({ hosted: { replicas: 0 }, spec: today });
  const { metadata, spec } = await tenant.hosting.kubectl.json("get", "pvc/data-lab-etcd-0", "--namespace=lab");
  await inHosting("delete", "pvc/data-lab-etcd-0");
  await inHosting("patch", `pv/${spec.volumeName}`, "--patch", JSON.stringify({ spec: { claimRef: null } }));
  const { name, namespace, labels } = metadata;
  await tenant.hosting.kubectl.apply({
    apiVersion: "v1",
    kind: "PersistentVolumeClaim",
    metadata: { name, namespace, labels },
    spec,
  });
  await tenant.apply({ spec: today });
  expect(await word()).toBe("first");
  await expectEveryWrite();
});

test("two of five members that have lost their volumes join anew", async () => {
  await tenant.apply({ hosted: { replicas: 5 }, spec: today });
  expect(await failuresTolerated()).toBe(2);
  await inHosting("delete", ...[1, 3].flatMap((n) => [`pvc/data-lab-etcd-${n}`, `pod/lab-etcd-${n}`]));
  await expect.poll(async () => (await keeladm.ok("plan")).stdout.match(/has lost its volume/g)).toHaveLength(2);
  await keeladm.ok("apply", "--yes");
  expect(await failuresTolerated()).toBe(2);
  await expectEveryWrite();
});
