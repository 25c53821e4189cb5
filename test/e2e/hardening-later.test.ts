import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { hasCrossedGoaway, startApiLoad } from "./support/api-load.ts";
import { cisExceptions, failedCisChecks } from "./support/cis.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { guardedService, storedSecret } from "./support/workloads.ts";

const lab = new Lab("later");
const { keeladm } = lab;
const three = ["cp1", "cp2", "cp3"];
let kubectl;

const write = (kubernetes) => lab.write({ controlPlanes: three, workers: ["w"], spec: { kubernetes } });

beforeAll(async () => {
  await lab.boot(...three, "w");
  write({ encryptSecrets: false, audit: false, verifyKubelets: false, cis: false });
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  await kubectl.apply(...guardedService("web"));
  await kubectl.ok("create", "configmap", "load");
  await kubectl.ok("create", "secret", "generic", "old", "--from-literal=word=open-sesame");
  await kubectl.ok("rollout", "status", "deployment/web", "--timeout=240s");
});
afterAll(() => lab.close());

test("a cluster that has no safeguards gets none unasked", async () => {
  write({});
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
  expect(await storedSecret(lab, "cp1", "old")).toContain("open-sesame");
});

/** Runs `apply`, and meanwhile `ask` of each API server in turn. Returns the answers. */
async function askingDuringApply(ask) {
  const servers = await Promise.all(three.map((name) => kubectlFor(keeladm, "--server", lab.address(name))));
  const { done, child } = keeladm.launch(["apply", "--yes"]);
  const answers = [];
  for (let round = 0; child.exitCode === null && round < 500; round++) {
    for (const server of servers) answers.push(await ask(server, round));
    await sleep(500);
  }
  expect(await done).toMatchObject({ status: 0 });
  return answers;
}

test("Secrets are encrypted under load, while every API server can read each of them and the API serves on", async () => {
  const serviceAddress = (await kubectl.json("get", "service", "web")).spec.clusterIP;
  const stopLoad = await startApiLoad(lab, "w", { ...(await kubectl.json("config", "view", "--raw")), serviceAddress });
  write({ encryptSecrets: true });
  let made = 0;
  const answers = await askingDuringApply(async (server) => {
    await server.attempt("create", "secret", "generic", `new-${made++}`, "--from-literal=word=open-sesame");
    return server.attempt("get", "secret", ...[2, 3].map((back) => `new-${made - back}`), "--ignore-not-found");
  });
  const { failures } = await stopLoad();
  expect(failures.filter((failure) => !hasCrossedGoaway(failure))).toEqual([]);
  // Each API server stops twice.
  expect(failures.slice(2 * three.length)).toEqual([]);
  expect(answers.filter(({ stdout }) => stdout.includes("Opaque")).length).toBeGreaterThan(20);
  // One that is restarting is away, and the balancers know that.
  expect(answers.map(({ stderr }) => stderr).filter((text) => /Internal error|transform/i.test(text))).toEqual([]);

  for (const name of ["old", "new-0"]) expect(await storedSecret(lab, "cp1", name)).toMatch(/^k8s:enc:secretbox:/);
  expect(atob((await kubectl.json("get", "secret", "old")).data.word)).toBe("open-sesame");
});

test("the others follow, and no API server ever refuses a kubelet", async () => {
  write({ audit: true, verifyKubelets: true, cis: true });
  const answers = await askingDuringApply((server) => server.attempt("logs", "deployment/web", "--tail=1"));
  expect(answers.filter(({ stdout }) => stdout.includes("response")).length).toBeGreaterThan(20);
  expect(answers.map(({ stderr }) => stderr).filter((text) => text.includes("x509"))).toEqual([]);
  expect(await failedCisChecks(lab, kubectl, "cp2")).toEqual(cisExceptions());
  expect(await kubectl.ok("get", "configmap", "--namespace=kube-system", "kubelet-config", "-o", "yaml")).toContain(
    "serverTLSBootstrap: true",
  );
  write({});
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});

test("with the leading agent's host lost, another approves certificates", async () => {
  const lease = await kubectl.json("get", "lease", "--namespace=kube-system", "keeladm-controllers");
  await lab.powerOff(lease.spec.holderIdentity);
  await lab.sh("w", "rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet");
  await expect.poll(() => lab.sh("w", "ls /var/lib/kubelet/pki")).toContain("kubelet-server-current.pem");
});
