import { expect, test } from "vitest";
import { configuredFlags } from "../../src/kubeadm/control-plane-files.ts";
import { safeguardsIn } from "../../src/kubeadm/safeguards.ts";
import { apply, olderCluster, plan, restore, runningCluster, safeguards as all } from "../model/runs.ts";
import { names } from "../model/world.ts";

const version = "1.33.4";
const safeguardsOn = (world, name = "cp-1") => safeguardsIn(world.host(name).record.controlPlane);
const flagsOn = (world) =>
  Object.fromEntries(configuredFlags(world.host("cp-1").record.controlPlane, ["kube-apiserver"]));
const kinds = (world) => plan(world).outline;

test("a new cluster gets every safeguard, and keeps them", async () => {
  const world = await runningCluster(3, 1);
  expect(safeguardsOn(world)).toEqual(all(true));
  expect(world.host("worker-1").record.kubelet.configuration).toMatchObject({
    serverTLSBootstrap: true,
    seccompDefault: true,
  });
  expect(kinds(world)).toEqual([]);
});

test("an older cluster gets none unasked, not even on its new nodes", async () => {
  const world = await olderCluster(1, 1);
  expect(kinds(world)).toEqual([]);
  Object.assign(world.file, { controlPlanes: names("cp", 3), workers: names("worker", 2) });
  await apply(world);
  expect(safeguardsOn(world, "cp-3")).toEqual(all(false));
  expect(world.host("worker-2").record.kubelet.configuration).toEqual({});
});

test.each(Object.keys(all()))("%s is turned on alone, and stays on once it has left the file", async (key) => {
  const world = await olderCluster(3, 1);
  world.file.kubernetes = { version, [key]: true };
  expect((await apply(world)).outcome).toBe("converged");
  expect(safeguardsOn(world, "cp-3")).toEqual({ ...all(false), [key]: true });
  world.file.kubernetes = { version };
  expect(kinds(world)).toEqual([]);
});

test("all but the encryption can be turned off", async () => {
  const world = await runningCluster(1, 1);
  world.file.kubernetes = { version, ...all(false) };
  expect(plan(world).refusals).toEqual([expect.stringMatching(/cannot be changed.*encryption-provider-config/)]);
  delete world.file.kubernetes.encryptSecrets;
  await apply(world);
  expect(safeguardsOn(world)).toEqual({ ...all(false), encryptSecrets: true });
});

test("the file's own flags and kubelet settings have the last word, and turn no safeguard off", async () => {
  const apiServer = { extraArgs: { profiling: "true", "audit-log-maxage": "7" } };
  const workerPool = { kubelet: { configuration: { podPidsLimit: 100 } } };
  const world = await runningCluster(1, 1, { kubernetes: { version, apiServer }, workerPool });
  expect(flagsOn(world)).toMatchObject({ ...apiServer.extraArgs, "audit-log-maxbackup": "10" });
  expect(world.host("worker-1").record.kubelet.configuration).toMatchObject({
    podPidsLimit: 100,
    seccompDefault: true,
  });
  expect(kinds(world)).toEqual([]);
});

test("a file that gives the kubelets certificates of its own is not made to verify them", async () => {
  const configuration = { tlsCertFile: "/etc/own.crt", tlsPrivateKeyFile: "/etc/own.key" };
  const world = await runningCluster(1, 1, { workerPool: { kubelet: { configuration } } });
  expect(safeguardsOn(world)).toEqual({ ...all(true), verifyKubelets: false });
});

test("in a running cluster, such a pool does not end the safeguard unasked", async () => {
  const world = await runningCluster(1, 1);
  world.file.workerPool = { kubelet: { configuration: { serverTLSBootstrap: false } } };
  expect(plan(world).refusals).toEqual([expect.stringContaining("would end verifyKubelets for the whole cluster")]);
  world.file.kubernetes.verifyKubelets = false;
  expect((await apply(world)).outcome).toBe("converged");
});

test("a control plane that joins meanwhile does not let the others go ahead of the kubelets", async () => {
  const world = await olderCluster(1, 1);
  Object.assign(world.file, { controlPlanes: names("cp", 3), kubernetes: { version, verifyKubelets: true } });
  expect((await apply(world)).done.slice(-2)).toEqual(["check-kubelet-certificates", "update-control-plane cp-1"]);
});

test("every API server reads encrypted Secrets before any writes one, and one confirmation covers it all", async () => {
  const world = await olderCluster(3, 0);
  world.file.kubernetes.encryptSecrets = true;
  const inTurn = (kind) => ["cp-2", "cp-3", "cp-1"].map((name) => `${kind} ${name}`);
  const steps = [
    "share-secrets-key",
    ...inTurn("update-control-plane"),
    "configure-cluster",
    ...inTurn("encrypt-new-secrets"),
  ];
  expect(kinds(world)).toEqual([...steps, "encrypt-old-secrets"]);
  let asked = 0;
  expect((await apply(world, { confirm: () => ++asked > 0 })).done).toEqual([...steps, "encrypt-old-secrets"]);
  expect(asked).toBe(1);
});

test("turning on both that take steps converges wherever it is killed, and leaves no Secret as plain text", async () => {
  for (let killAfter = 0, outcome = "killed"; outcome === "killed"; killAfter += 1) {
    const world = await olderCluster(3, 0);
    world.file.kubernetes = { version, encryptSecrets: true, verifyKubelets: true };
    ({ outcome } = await apply(world, { killAfter }));
    expect((await apply(world)).outcome).toBe("converged");
    expect([world.hasPlainSecrets, kinds(world), safeguardsOn(world, "cp-2")]).toEqual([
      false,
      [],
      { ...all(true), audit: false, cis: false },
    ]);
  }
});

test("encryption waits for a control plane that is silent, or that has left the file", async () => {
  const world = await olderCluster(3, 0);
  world.file.kubernetes.encryptSecrets = true;
  world.host("cp-3").up = false;
  expect(plan(world).refusals).toContain("cp-3: no route to host");
  world.host("cp-3").up = true;
  world.unlist("cp-3");
  expect(plan(world).refusals).toEqual([expect.stringMatching(/^cp-3: .*could not read encrypted Secrets/)]);
});

test("keeladm's key never takes the place of the user's own", async () => {
  const world = await olderCluster(1, 0, {
    apiServer: { extraArgs: { "encryption-provider-config": "/etc/kubernetes/pki/own" } },
  });
  world.file.kubernetes = { version, encryptSecrets: true };
  expect(plan(world).refusals).toEqual([expect.stringContaining("could not read its Secrets")]);
});

test("the API servers check the kubelets only after each has a certificate, and not during an upgrade", async () => {
  const world = await olderCluster(1, 1);
  world.file.kubernetes = { version: "1.34.3", verifyKubelets: true };
  expect(plan(world).refusals).toEqual([expect.stringContaining("verifyKubelets changes the kubelets first")]);
  world.file.kubernetes.version = version;
  expect((await apply(world)).done.slice(-4)).toEqual([
    "update-kubelet cp-1",
    "update-kubelet worker-1",
    "check-kubelet-certificates",
    "update-control-plane cp-1",
  ]);
});

test.each([true, false])("a restored cluster has its backup's safeguards: %s", async (isNew) => {
  const world = await (isNew ? runningCluster(1, 1) : olderCluster(1, 1));
  const backup = world.backup();
  world.wipe("cp-1");
  expect((await restore(world, backup)).outcome).toBe("converged");
  expect([safeguardsOn(world), kinds(world)]).toEqual([all(isNew), []]);
});

test("a backup of plain Secrets is not restored as if they were encrypted", async () => {
  const world = await olderCluster(1, 0);
  const backup = world.backup();
  world.wipe("cp-1");
  world.file.kubernetes.encryptSecrets = true;
  expect((await restore(world, backup)).refusals).toEqual([
    expect.stringContaining("restore it without encryptSecrets"),
  ]);
});

test("starting or ceasing to enforce NetworkPolicies is confirmed, if there are any", async () => {
  const world = await runningCluster(1, 0);
  const { rbac: _rbac, enforcesPolicies: _enforces, ...released } = world.record;
  const unconfirmed = async () => (await apply(world, { confirm: () => false })).outcome;
  world.record = released;
  expect(await unconfirmed()).toBe("converged");

  Object.assign(world, { record: released, policies: ["shop/deny-all"] });
  expect(await unconfirmed()).toBe("refused");
  const { actions } = await apply(world, { confirm: (shown) => (world.shown = shown) && true }).then(() => world.shown);
  expect(actions[0].reason).toContain("starts enforcing NetworkPolicies, which will cut what they deny: shop/deny-all");
  world.file.network = { enforcePolicies: false };
  expect(await unconfirmed()).toBe("refused");
});
