import { afterAll, beforeAll, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { listEtcdMembers, pingAs, pod, readyNodes, restartsDuring, startPods, votersIn } from "./support/workloads.ts";

// From one control plane to three, and back. Each test starts from where the last one left the cluster.
const lab = new Lab("control-planes");
const { keeladm } = lab;
let file = { controlPlanes: ["cp1"], workers: ["w1", "cp3"] };

const edit = (changes) => lab.write((file = { ...file, ...changes }));
const kubectl = () => kubectlFor(keeladm);
const planned = async () => (await keeladm.json("plan")).actions;
const voters = async () => votersIn(await lab.sh(file.controlPlanes.at(-1), listEtcdMembers));
const restarts = (work) => restartsDuring(lab, [...file.controlPlanes, "w1"], work);

beforeAll(async () => {
  await lab.boot("cp1", "cp2", "cp3", "w1");
  edit({});
  await keeladm.ok("apply");
});

afterAll(() => lab.close());

test("from one control plane to three, of which one is a pruned worker, needs no stored token or uploaded key", async () => {
  edit({ workers: ["w1"] });
  await keeladm.ok("apply", "--prune", "--yes", "--confirm", "lab");
  expect(await readyNodes(await kubectl())).toEqual(["cp1", "w1"]);

  await (await kubectl()).ok("delete", "secrets", "--all", "--namespace=kube-system");
  edit({ controlPlanes: ["cp1", "cp2", "cp3"] });
  await keeladm.ok("apply");
  expect(await voters()).toEqual(["cp1", "cp2", "cp3"]);
  await expect.poll(() => lab.sh("w1", "grep -c '^  server' /etc/keeladm/haproxy.cfg")).toBe("3");
});

test("a flag reaches every control plane, and only its component restarts", async () => {
  edit({ spec: { kubernetes: { scheduler: { extraArgs: { "contention-profiling": false } } } } });
  expect(await restarts(() => keeladm.ok("apply", "--yes"))).toEqual({
    cp1: ["kube-scheduler"],
    cp2: ["kube-scheduler"],
    cp3: ["kube-scheduler"],
    w1: [],
  });
  for (const name of file.controlPlanes)
    expect(await lab.sh(name, "ps -o args= -C kube-scheduler")).toContain("--contention-profiling=false");
});

test("a new endpoint and a new name reach every control plane, and nothing restarts", async () => {
  const before = file.spec;
  const restarted = await restarts(async () => {
    edit({ spec: { ...before, api: { endpoint: "api.lab.invalid:6443", extraSANs: ["other.lab.invalid"] } } });
    await keeladm.ok("apply");
    const client = await kubectl();
    for (const name of file.controlPlanes) {
      const ask = (serverName) => pingAs(client, lab.address(name), serverName);
      await expect.poll(async () => (await ask("api.lab.invalid")).stdout).toBe("ok");
      expect((await ask("other.lab.invalid")).stdout).toBe("ok");
      expect((await ask("unlisted.lab.invalid")).stderr).toContain("certificate is valid for");
    }
    // No name server knows that endpoint, so the later tests go without it.
    edit({ spec: before });
    await keeladm.ok("apply");
  });
  expect(restarted).toEqual({ cp1: [], cp2: [], cp3: [], w1: [] });
});

test("a bad flag is taken back on the first control plane, and reaches no other", async () => {
  const good = file.spec;
  edit({ spec: { ...good, kubernetes: { ...good.kubernetes, apiServer: { extraArgs: { "no-such-flag": "1" } } } } });
  const restarted = await restarts(async () => {
    const { status, stderr } = await keeladm.attempt("apply", "--yes");
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/unknown flag: --no-such-flag[^]*old configuration is back/),
    ]);
  });
  // A scheduler or controller manager that led, and lost the API server beside it, ends itself.
  expect(Object.values(restarted).filter((names) => names.length > 0)).toEqual([
    expect.arrayContaining(["kube-apiserver"]),
  ]);
  edit({ spec: good });
  await expect.poll(planned).toEqual([]);
  expect(await keeladm.sh("cp1", "cat /etc/kubernetes/manifests/* /var/lib/keeladm/kubeadm.yaml")).not.toContain(
    "no-such-flag",
  );
});

test("a reinstalled control plane is refused until `replace`, and is sent the image that it lacks", async () => {
  await lab.reinstall("cp3");
  expect(await keeladm.attempt("apply")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("keeladm replace"),
  });

  const images = "ctr -n k8s.io images";
  const etcdImage = await lab.sh("cp3", `${images} ls -q | grep /etcd:`);
  await lab.sh(
    "cp3",
    `${images} rm $(${images} ls | grep "$(${images} ls | awk '/etcd:/ { print $3 }')" | cut -d ' ' -f 1)`,
  );
  await keeladm.ok("replace", "cp3", "--yes");
  expect(await lab.sh("cp3", `${images} ls -q`)).toContain(etcdImage);
  expect(await voters()).toEqual(["cp1", "cp2", "cp3"]);
  expect((await keeladm.json("status")).healthy).toBe(true);
});

test("with the first control plane dead, status, adding and removing all work through another", async () => {
  await lab.powerOff("cp1");
  expect(await keeladm.json("status")).toMatchObject({ healthy: false, etcd: { failuresTolerated: 0 } });

  edit({ controlPlanes: ["cp1", "cp2"] });
  expect(await keeladm.attempt("apply", "--prune", "--yes", "--confirm", "lab")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("would lose the quorum"),
  });

  await lab.boot("cp4");
  edit({ controlPlanes: ["cp2", "cp3", "cp4"] });
  expect(await keeladm.attempt("apply", "--prune", "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("--confirm lab"),
  });
  await keeladm.ok("apply", "--prune", "--yes", "--confirm", "lab");
  expect(await voters()).toEqual(["cp2", "cp3", "cp4"]);
  expect(await keeladm.json("status")).toMatchObject({
    healthy: true,
    nodes: ["cp2", "cp3", "cp4", "w1"].map((name) => ({ name })),
  });
});

test("from three control planes to one", async () => {
  edit({ controlPlanes: ["cp4"] });
  await keeladm.ok("apply", "--prune", "--yes", "--confirm", "lab");
  expect(await voters()).toEqual(["cp4"]);
  await expect
    .poll(() => lab.sh("w1", "grep '^  server' /etc/keeladm/haproxy.cfg"))
    .toBe(`server ${lab.address("cp4")} ${lab.address("cp4")}:6443 tcp-ut 10s`);
  await startPods(await kubectl(), pod("last", { nodeName: "w1" }));
});
