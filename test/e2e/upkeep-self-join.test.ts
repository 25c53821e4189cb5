import { afterAll, beforeAll, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { statusForToken } from "./support/credentials.ts";
import { Lab } from "./support/lab.ts";
import { installPublished, kernel, publishPackages } from "./support/packages.ts";
import { serveSelfJoining } from "./support/self-joined.ts";
import { readyNodes, startControlledPod } from "./support/workloads.ts";

const lab = new Lab("upkeep-self-join");
const { keeladm } = lab;
let joining, kubectl;

const inPod = (...command) => kubectl.ok("exec", "app-0", "--", ...command);
const withFirmware = async (...args) =>
  (await lab.withFirmware(() => keeladm.ok(...args, "--pool", "burst", "--yes"))).rebooted;

beforeAll(async () => {
  joining = await serveSelfJoining(lab, "cp");
  lab.write({ controlPlanes: ["cp"], morePools: [joining.pool], spec: { artifacts: joining.artifacts } });
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  await joining.boot("s1");
});

afterAll(async () => {
  await joining?.stop();
  await lab.close();
});

test("a node that joined by itself is drained and rebooted", async () => {
  await expect.poll(() => readyNodes(kubectl)).toEqual(["cp", "s1"]);
  const { metadata } = await startControlledPod(kubectl, "app", "s1");
  expect(await withFirmware("reboot")).toEqual(["s1"]);
  await kubectl.ok("rollout", "status", "statefulset/app", "--timeout=120s");
  expect((await kubectl.json("get", "pod", "app-0")).metadata.uid).not.toBe(metadata.uid);
  expect((await kubectl.json("get", "node", "s1")).metadata.annotations).not.toHaveProperty("keeladm/task");
});

test("it is patched, and rebooted only when that brings a kernel", async () => {
  expect(await withFirmware("patch")).toEqual([]);
  await installPublished(lab, "s1", kernel(1));
  await publishPackages(lab, "s1", kernel(2));
  expect(await withFirmware("patch")).toEqual(["s1"]);
  expect(await lab.atConsole("s1", "cat /boot/vmlinuz-test; rm /var/packages/Packages")).toBe("2");
  expect((await keeladm.attempt("patch", "--pool", "burst", "--yes")).stderr).toContain(
    "s1: cannot upgrade its packages",
  );
  await kubectl.ok("rollout", "status", "statefulset/app", "--timeout=120s");
});

test("it moves to a new CA, and its pods to a new key", async () => {
  await keeladm.ok("rotate", "ca", "--yes");
  kubectl = await kubectlFor(keeladm);
  const ca = await lab.sh("cp", "cat /etc/kubernetes/pki/ca.crt");
  for (const path of ["/etc/kubernetes/pki", "/etc/keeladm", "/var/lib/keeladm/credentials"])
    expect(await lab.atConsole("s1", `cat ${path}/ca.crt`)).toBe(ca);

  const token = () => inPod("cat", "/var/run/secrets/kubernetes.io/serviceaccount/token");
  const old = await token();
  await keeladm.ok("rotate", "service-account-key", "--yes");
  expect([await statusForToken(lab, "cp", old), await statusForToken(lab, "cp", await token())]).toEqual([
    "401",
    "403",
  ]);
  expect(await keeladm.json("status")).toMatchObject({ healthy: true });
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});
