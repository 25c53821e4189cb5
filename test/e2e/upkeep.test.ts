import { execFileSync } from "node:child_process";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { installPackages } from "../faketime/support/debian.ts";
import { cliPath, kubectlFor, start } from "./support/cli.ts";
import { compactEtcd, fillEtcd } from "./support/fill-etcd.ts";
import { Lab } from "./support/lab.ts";
import { installPublished, kernel, publishPackages } from "./support/packages.ts";
import { readyNodes, startControlledPod } from "./support/workloads.ts";

// One control plane, whose reboot takes the API and the lock with it. lifecycle.test.ts has three.
const lab = new Lab("upkeep");
const { keeladm } = lab;
let kubectl;

const mebibytes = 1024 ** 2;
const write = (quota) =>
  lab.write({
    controlPlanes: ["cp1"],
    workers: ["w1"],
    spec: { kubernetes: { etcd: { extraArgs: { "quota-backend-bytes": `${quota * mebibytes}` } } } },
  });
const isCordoned = async (name) => (await kubectl.json("get", "node", name)).spec.unschedulable ?? false;

beforeAll(() => lab.boot("cp1", "w1"));
afterAll(() => lab.close());

test("a disk that is too slow for etcd gets a warning", async () => {
  write(24);
  installPackages("strace");
  const sshd = execFileSync("pgrep", ["-P", `${await lab.firstProcess("cp1")}`, "-x", "sshd"], {
    encoding: "utf8",
  }).trim();
  const slowing = start("strace", [
    "-f",
    "-o",
    "/dev/null",
    "-e",
    "trace=write",
    "-e",
    "inject=write:delay_exit=15ms",
    "-p",
    sshd,
  ]);
  await slowing.printed(/attached/);
  const { warnings } = await keeladm.json("plan").finally(() => slowing.child.kill());
  expect(warnings).toEqual([expect.stringMatching(/^cp1: its disk takes \d+ ms/)]);
  await slowing.done;
  expect((await keeladm.json("apply")).warnings).toEqual([]);
  kubectl = await kubectlFor(keeladm);
});

describe("kubeconfigs", () => {
  const lastAudited = async (name) =>
    JSON.parse(await lab.sh("cp1", `grep -h '"name":"${name}"' /var/log/kubernetes/audit/*.log | tail -n 1`));

  test("each has an identity that the audit log shows, and ends alone when it is revoked", async () => {
    const other = await kubectlFor(keeladm, "--ttl", "2h");
    await other.ok("create", "configmap", "by-other");
    const [first, second] = (await keeladm.json("kubeconfig", "list")).kubeconfigs;
    expect((await lastAudited("by-other")).user).toMatchObject({
      username: second.identity,
      groups: ["system:authenticated"],
    });
    expect(Date.parse(second.expires) - Date.parse(second.issued)).toBeCloseTo(7_200_000, -5);

    await keeladm.ok("kubeconfig", "revoke", second.id, "--dry-run");
    await other.ok("get", "nodes");
    await keeladm.ok("kubeconfig", "revoke", second.id);
    expect((await other.attempt("get", "nodes")).stderr).toContain("Forbidden");
    await kubectl.ok("get", "nodes");
    expect((await keeladm.json("kubeconfig", "list")).kubeconfigs).toEqual([first]);
    expect(await keeladm.attempt("kubeconfig", "revoke", second.id)).toMatchObject({ status: 2 });
  });

  test("a user's has that user's rights and no other's, until it is revoked", async () => {
    await kubectl.ok("create", "rolebinding", "developers", "--clusterrole=edit", "--group=developers");
    const [ada, bob] = [
      await kubectlFor(keeladm, "--user", "ada", "--group", "developers"),
      await kubectlFor(keeladm, "--user", "bob"),
    ];
    await ada.ok("create", "configmap", "by-ada");
    const { user, impersonatedUser } = await lastAudited("by-ada");
    expect(impersonatedUser.username).toBe("ada");
    for (const client of [ada, bob])
      for (const flags of [
        [],
        ["--as=root"],
        ["--as=bob", "--as-group=system:masters"],
        ["--as=ada", "--as-group=system:masters"],
      ])
        expect((await client.attempt("get", "nodes", ...flags)).stderr).toContain("Forbidden");
    await keeladm.ok("kubeconfig", "revoke", user.username);
    expect((await ada.attempt("get", "configmap", "by-ada")).stderr).toContain("Forbidden");
  });
});

describe("etcd", () => {
  const member = async () => JSON.parse((await keeladm.attempt("etcd", "status", "-o", "json")).stdout).members[0];

  test("one that is full of history takes writes again after apply", async () => {
    await fillEtcd(kubectl);
    expect(await member()).toMatchObject({ name: "cp1", role: "leader", alarm: "NOSPACE", quotaBytes: 24 * mebibytes });
    expect(await keeladm.attempt("etcd", "status")).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/24 MiB +0 +NOSPACE/),
    });
    await keeladm.ok("apply");
    await kubectl.ok("delete", "configmap", "bulk");
    expect(await member()).toMatchObject({ alarm: null });
    expect((await member()).bytes).toBeLessThan(8 * mebibytes);
  });

  test("one that is full of objects needs a larger quota, and loses none of them", async () => {
    const names = () => kubectl.ok("get", "configmaps", "--output=name");
    // etcd's file grows in large steps, so at first there is still some room to be won.
    let [before, applied] = ["", { status: 0 }];
    for (let round = 0; round < 20 && applied.status === 0; round++) {
      await fillEtcd(kubectl, (turn) => `bulk-${round}-${turn}`);
      before = await names();
      applied = await keeladm.attempt("apply");
    }
    expect(applied).toMatchObject({ status: 1, stderr: expect.stringContaining("Raise quota-backend-bytes") });
    write(64);
    await keeladm.ok("apply", "--yes");
    expect(await member()).toMatchObject({ alarm: null, quotaBytes: 64 * mebibytes });
    expect(await names()).toBe(before);
    await kubectl.ok("delete", ...before.match(/.*bulk.*/g));
    expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
  });

  test("defrag gives the free space back, and then finds nothing to do", async () => {
    await compactEtcd(lab, "cp1");
    await expect.poll(async () => (await member()).usedBytes).toBeLessThan(8 * mebibytes);
    expect((await member()).bytes).toBeGreaterThan(20 * mebibytes);
    await keeladm.ok("etcd", "defrag");
    expect((await member()).bytes).toBeLessThan(8 * mebibytes);
    expect((await keeladm.json("etcd", "defrag", "--dry-run")).actions).toEqual([]);
  });
});

describe("by hand", () => {
  test("a drained node stays cordoned through apply, until uncordon", async () => {
    await startControlledPod(kubectl, "app", "w1");
    await keeladm.ok("drain", "w1", "--yes");
    expect(await kubectl.ok("get", "pods", "--field-selector=spec.nodeName=w1", "--output=name")).toBe("");
    expect((await keeladm.json("apply")).actions).toEqual([]);
    expect(await isCordoned("w1")).toBe(true);
    await keeladm.ok("uncordon", lab.address("w1"));
    await kubectl.ok("rollout", "status", "statefulset/app", "--timeout=120s");
    expect(await keeladm.attempt("drain", "w9", "--yes")).toMatchObject({ status: 2 });
  });

  test("ssh gives a shell, with a terminal if it has one, and its status", async () => {
    expect(await keeladm.launch(["ssh", "w1"], { input: "hostname; tty; exit 7" }).done).toMatchObject({
      status: 7,
      stdout: expect.stringContaining("w1\nnot a tty"),
    });
    const line = [process.execPath, cliPath, "ssh", "w1", "-f", lab.file].join(" ");
    const { stdout } = await start("script", ["-qec", line, "/dev/null"], { input: "tty; exit\n" }).done;
    expect(stdout).toContain("/dev/pts/");
  });

  test("logs prints a unit's or a component's, and leaves nothing running once it has followed one", async () => {
    expect((await keeladm.json("logs", "w1", "--lines", "3")).lines).toEqual(
      Array(3).fill(expect.stringContaining(" w1 ")),
    );
    expect((await keeladm.ok("logs", "cp1", "etcd", "--lines", "1")).stdout).toMatch(/^\{"level":.*\}\n$/);
    expect((await keeladm.ok("logs", "w1", "agent")).stdout).toContain("node agent");
    expect((await keeladm.attempt("logs", "w1", "etcd2")).stderr).toContain("no unit, and no container");

    const following = keeladm.launch(["logs", "cp1", "kube-scheduler", "--follow", "--lines", "1"]);
    await following.printed(/\n/);
    await lab.sh("cp1", "pkill -x kube-scheduler");
    await following.printed(/Starting Kubernetes Scheduler/);
    following.child.kill("SIGINT");
    expect((await following.done).status).toBe(0);
    await expect.poll(() => lab.sh("cp1", "pgrep -c -x tail || true")).toBe("0");
  });
});

describe("reboots", () => {
  const withFirmware = async (...args) => (await lab.withFirmware(() => keeladm.ok(...args, "--yes"))).rebooted;

  test("a host that does not come back stops the run, and the next run goes on from there", async () => {
    const { status, stderr } = await keeladm.attempt("reboot", "--node", "w1", "--yes", "--timeout", "15s");
    expect([status, stderr]).toEqual([1, expect.stringContaining("gave up waiting for w1 to come back")]);
    expect((await keeladm.attempt("reboot", "--yes", "--timeout", "5s")).stderr).toContain("await-reboot failed");
    expect(await isCordoned("cp1")).toBe(false);

    await lab.boot("w1");
    expect(await withFirmware("reboot")).toEqual(["cp1"]);
    expect(await readyNodes(kubectl)).toEqual(["cp1", "w1"]);
    expect([await isCordoned("cp1"), await isCordoned("w1")]).toEqual([false, false]);
    expect((await keeladm.json("reboot", "--if-required", "--dry-run")).actions).toEqual([]);
  });

  test("the run after a killed one waits for a host that is slow to go down, and does not reboot it again", async () => {
    const lingering = "--property=After=ssh.service --property=ExecStop='/bin/sleep 10' --remain-after-exit";
    await lab.sh("w1", `systemd-run --quiet ${lingering} true`);
    const { rebooted } = await lab.withFirmware(async () => {
      const killed = keeladm.launch(["reboot", "--node", "w1", "--yes"]);
      await expect.poll(() => lab.sh("w1", "systemctl is-system-running || true"), { interval: 100 }).toBe("stopping");
      killed.child.kill("SIGKILL");
      await keeladm.ok("reboot", "--node", "w1", "--yes");
    });
    expect([rebooted, await isCordoned("w1")]).toEqual([["w1"], false]);
  });

  test("patch fails on a source that is down, holds Kubernetes, and reboots only a host that needs it", async () => {
    expect((await keeladm.attempt("patch", "--pool", "worker", "--yes")).stderr).toContain(
      "cannot upgrade its packages",
    );
    const [tool, kubelet] = ["tool", "kubelet"].map((name) => (version) => `${name} ${version} /opt/test/${name}`);
    await installPublished(lab, "cp1", tool(1), kubelet(1));
    await publishPackages(lab, "cp1", tool(2), kubelet(2));
    await installPublished(lab, "w1", kernel(1));
    await publishPackages(lab, "w1", kernel(2));
    expect(await withFirmware("patch")).toEqual(["w1"]);
    expect(await lab.sh("cp1", "cat /opt/test/{tool,kubelet}")).toBe("2\n1");
    expect(await lab.sh("w1", "cat /boot/vmlinuz-test")).toBe("2");
    expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
  });
});
