import { randomBytes } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { encryptionConfiguration } from "../../src/kubeadm/encryption.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { previousVersion, version } from "./support/machine.ts";

const lab = new Lab("backups-rollback", previousVersion);
const { keeladm } = lab;
const keyPath = "/etc/own keys/encryption.yaml";
const [firstKey, secondKey] = [1, 2].map(() => encryptionConfiguration(randomBytes(32)).trim());
const putKey = (key) => lab.sh("cp", `install -D -m 600 /dev/stdin '${keyPath}'`, key);

function write(wanted) {
  const apiServer = {
    extraArgs: { "encryption-provider-config": "/keys/encryption.yaml" },
    extraVolumes: [{ name: "keys", hostPath: "/etc/own keys", mountPath: "/keys", readOnly: true }],
  };
  lab.write({ controlPlanes: ["cp"], workers: ["w1"], spec: { kubernetes: { version: wanted, apiServer } } });
}

beforeAll(async () => {
  await lab.boot("cp", "w1");
  await putKey(firstKey);
  write(previousVersion);
  await keeladm.ok("apply");
  await (await kubectlFor(keeladm)).ok("create", "secret", "generic", "kept", "--from-literal=value=plain");
});

afterAll(() => lab.close());

test("the snapshot from before an upgrade takes the cluster back to its version, and to its key for Secrets", async () => {
  write(version);
  await keeladm.ok("apply", "--yes");
  await putKey(secondKey);
  const { name } = (await keeladm.json("backup", "list")).backups.find((each) => each.name.includes("before-upgrade"));
  expect(await keeladm.attempt("restore", name, "--in-place", "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining(`taken on Kubernetes ${previousVersion}`),
  });

  write(previousVersion);
  await keeladm.ok("restore", name, "--in-place", "--yes");
  const kubectl = await kubectlFor(keeladm);
  expect(JSON.parse(await kubectl.ok("get", "--raw", "/version")).gitVersion).toBe(`v${previousVersion}`);
  expect(atob((await kubectl.json("get", "secret", "kept")).data.value)).toBe("plain");
  expect(await lab.sh("cp", "cat /var/lib/keeladm/encryption.yaml-before-restore-*")).toBe(secondKey);
  await expect
    .poll(async () => (await keeladm.json("status")).nodes)
    .toMatchObject([{ version: previousVersion }, { version: previousVersion }]);
  expect((await keeladm.json("plan")).actions).toEqual([]);
});
