import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { pod, startPods } from "./support/workloads.ts";

// A cluster of one, which has no other control plane to lean on.
const lab = new Lab("single");
const { keeladm } = lab;

beforeAll(async () => {
  await lab.boot("old");
  lab.write({ controlPlanes: ["old"] });
  await keeladm.ok("apply");
});

afterAll(() => lab.close());

test("certs renew has its API server serve a new certificate", async () => {
  const serial = () =>
    lab.sh("old", "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -serial");
  const before = await serial();
  await keeladm.ok("certs", "renew", "--yes");
  expect(await serial()).not.toBe(before);
});

test("a backup brings it back on another host", async () => {
  const path = join(lab.folder, "backup");
  await (await kubectlFor(keeladm)).ok("create", "configmap", "kept", "--from-literal=value=before");
  await keeladm.ok("backup", "--out", path);
  await lab.powerOff("old");
  await lab.boot("new");
  lab.write({ controlPlanes: ["new"] });
  await keeladm.ok("restore", path, "--yes");
  const kubectl = await kubectlFor(keeladm);
  expect((await kubectl.json("get", "configmap", "kept")).data).toEqual({ value: "before" });
  await startPods(kubectl, pod("after"));
});
