import { afterAll, beforeAll, expect, test } from "vitest";
import { startApiLoad } from "./support/api-load.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { guardedService, storedSecret } from "./support/workloads.ts";

const lab = new Lab("later");
const { keeladm } = lab;
const three = ["cp1", "cp2", "cp3"];
let kubectl;

function write(value) {
  const kubernetes = { encryptSecrets: value, audit: value, verifyKubelets: value, cis: value };
  lab.write({ controlPlanes: three, workers: ["w"], spec: { kubernetes } });
}

beforeAll(async () => {
  await lab.boot(...three, "w");
  write(false);
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  await kubectl.apply(...guardedService("web"));
  await kubectl.ok("create", "configmap", "load");
  await kubectl.ok("create", "secret", "generic", "old", "--from-literal=word=open-sesame");
  await kubectl.ok("rollout", "status", "deployment/web", "--timeout=240s");
});
afterAll(() => lab.close());

test("a cluster that has no safeguards gets none unasked", async () => {
  write(undefined);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
  expect(await storedSecret(lab, "cp1", "old")).toContain("open-sesame");
});

test("all are turned on under load, while every API server can read each Secret and no request fails", async () => {
  const serviceAddress = (await kubectl.json("get", "service", "web")).spec.clusterIP;
  const stopLoad = await startApiLoad(lab, "w", { ...(await kubectl.json("config", "view", "--raw")), serviceAddress });
  const servers = await Promise.all(three.map((name) => kubectlFor(keeladm, "--server", lab.address(name))));
  write(true);
  const { done, child } = keeladm.launch(["apply", "--yes"]);
  const answers = [];
  for (let round = 0; child.exitCode === null && round < 500; round++) {
    await servers[round % 3].attempt("create", "secret", "generic", `new-${round}`, "--from-literal=word=open-sesame");
    for (const server of servers)
      answers.push(await server.attempt("get", "secret", `new-${round}`, "--ignore-not-found"));
    answers.push(await servers[round % 3].attempt("logs", "deployment/web", "--tail=1"));
  }
  expect(await done).toMatchObject({ status: 0 });
  expect((await stopLoad()).failures).toEqual([]);
  expect(answers.filter(({ stdout }) => stdout.includes("Opaque")).length).toBeGreaterThan(20);
  expect(answers.map(({ stderr }) => stderr).filter((text) => /transform|decod|x509/.test(text))).toEqual([]);

  for (const name of ["old", "new-0"]) expect(await storedSecret(lab, "cp1", name)).toMatch(/^k8s:enc:secretbox:/);
  expect(atob((await kubectl.json("get", "secret", "old")).data.word)).toBe("open-sesame");
  for (const server of servers) expect(await server.ok("logs", "deployment/web", "--tail=1")).toContain("response");
  write(undefined);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});

test("with the leading agent's host lost, another approves certificates", async () => {
  const lease = await kubectl.json("get", "lease", "--namespace=kube-system", "keeladm-controllers");
  await lab.powerOff(lease.spec.holderIdentity);
  await lab.sh("w", "rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet");
  await expect.poll(() => lab.sh("w", "ls /var/lib/kubelet/pki")).toContain("kubelet-server-current.pem");
});
