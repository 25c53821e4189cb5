import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { kubectlFor, kubectlWith } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { slow } from "./support/machine.ts";
import {
  listEtcdMembers,
  pod,
  processesOn,
  readyNodes,
  restartedBetween,
  startPods,
  votersIn,
} from "./support/workloads.ts";

// One cluster through its life. Each test starts from where the last one left it.
const lab = new Lab("day-two");
const { keeladm } = lab;
let file = { controlPlanes: ["cp1"], workers: ["w1"] };

const edit = (changes) => lab.write((file = { ...file, ...changes }));
const kubectl = () => kubectlFor(keeladm);
const planned = async (...flags) => (await keeladm.json("plan", ...flags)).actions;
const touched = (actions) => [...new Set(actions.map(({ node }) => node))];
const voters = async () => votersIn(await lab.sh(file.controlPlanes.at(-1), listEtcdMembers));

/** What restarts on each control plane and on w1 while `work` runs. */
async function restartsDuring(work) {
  const names = [...file.controlPlanes, "w1"];
  const look = () => Promise.all(names.map((name) => processesOn(lab, name)));
  const before = await look();
  await work();
  const after = await look();
  return Object.fromEntries(names.map((name, index) => [name, restartedBetween(before[index], after[index])]));
}

beforeAll(async () => {
  await lab.boot("cp1", "cp2", "cp3", "w1", "w2");
  edit({});
  await keeladm.ok("apply");
});

afterAll(() => lab.close());

describe("growing", () => {
  test("from one control plane to three needs no stored token or uploaded key, and slow members still get their votes", async () => {
    await (await kubectl()).ok("delete", "secrets", "--all", "--namespace=kube-system");
    // To etcd, a slow disk is a process that stalls.
    const stall = "until pkill -STOP -x etcd; do sleep 0.3; done; sleep 5; pkill -CONT -x etcd";
    for (const name of ["cp2", "cp3"]) await lab.sh(name, `systemd-run --quiet --unit stall bash -c '${stall}'`);
    edit({ controlPlanes: ["cp1", "cp2", "cp3"] });
    await keeladm.ok("apply");
    expect(await voters()).toEqual(["cp1", "cp2", "cp3"]);
    await expect.poll(() => lab.sh("w1", "grep -c '^  server' /etc/keeladm/haproxy.cfg")).toBe("3");
  });

  test("says why when no token can be made", async () => {
    const client = await kubectl();
    await client.ok("create", "quota", "no-secrets", "--hard=secrets=0", "--namespace=kube-system");
    await client.ok("wait", "quota/no-secrets", "--for=jsonpath={.status.used.secrets}", "--namespace=kube-system");
    edit({ workers: ["w1", "w2"] });
    expect(await keeladm.attempt("apply")).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/w2: .*quota: no-secrets/),
    });
    await client.ok("delete", "quota", "no-secrets", "--namespace=kube-system");
  });

  test("by one worker is one worker's work", async () => {
    expect(touched((await keeladm.json("apply")).actions)).toEqual(["w2"]);
    expect(await readyNodes(await kubectl())).toEqual(["cp1", "cp2", "cp3", "w1", "w2"]);
  });
});

describe("reconfiguring", () => {
  test("labels and taints follow the file, and other people's stay", async () => {
    const client = await kubectl();
    await client.ok("label", "node", "w1", "theirs=kept");
    edit({ worker: { labels: { disk: "hdd", gone: "soon" }, taints: ["dedicated=db:PreferNoSchedule"] } });
    await keeladm.ok("apply");
    expect((await client.json("get", "node", "w1")).spec.taints).toEqual([
      { key: "dedicated", value: "db", effect: "PreferNoSchedule" },
    ]);
    edit({ worker: { labels: { disk: "ssd" } } });
    expect((await keeladm.ok("plan")).stdout).toContain("label disk: hdd → ssd");
    await keeladm.ok("apply");
    const { metadata, spec } = await client.json("get", "node", "w1");
    expect([metadata.labels.disk, metadata.labels.theirs, metadata.labels.gone, spec.taints]).toEqual([
      "ssd",
      "kept",
      undefined,
      undefined,
    ]);
  });

  test("a flag restarts its component alone, and only when confirmed", async () => {
    edit({ spec: { kubernetes: { scheduler: { extraArgs: { profiling: false } } } } });
    expect((await keeladm.ok("plan")).stdout).toContain(
      "scheduler.extraArgs.profiling: (unset) → false; restarts kube-scheduler",
    );
    const restarts = await restartsDuring(async () => {
      expect(await keeladm.attempt("apply")).toMatchObject({ status: 4, stderr: expect.stringContaining("--yes") });
      await keeladm.ok("apply", "--yes");
    });
    expect(restarts).toEqual({ cp1: ["kube-scheduler"], cp2: ["kube-scheduler"], cp3: ["kube-scheduler"], w1: [] });
    expect(await lab.sh("cp2", "ps -o args= -C kube-scheduler")).toContain("--profiling=false");
    expect(
      await (await kubectl()).ok("get", "configmap", "kubeadm-config", "--namespace=kube-system", "--output=yaml"),
    ).toContain("profiling");
  });

  test("a bad flag is taken back on the first control plane, and reaches no other", slow, async () => {
    const good = file.spec;
    edit({ spec: { kubernetes: { ...good.kubernetes, apiServer: { extraArgs: { "no-such-flag": "1" } } } } });
    const restarts = await restartsDuring(async () => {
      const { status, stderr } = await keeladm.attempt("apply", "--yes");
      expect([status, stderr]).toEqual([
        1,
        expect.stringMatching(/unknown flag: --no-such-flag[^]*old configuration is back/),
      ]);
    });
    // A scheduler or controller manager that led, and lost the API server beside it, ends itself.
    expect(Object.values(restarts).filter((names) => names.length > 0)).toEqual([
      expect.arrayContaining(["kube-apiserver"]),
    ]);
    edit({ spec: good });
    await expect.poll(planned).toEqual([]);
    expect(await keeladm.sh("cp1", "cat /etc/kubernetes/manifests/* /var/lib/keeladm/kubeadm.yaml")).not.toContain(
      "no-such-flag",
    );
  });

  test("a pool's kubelet settings restart its kubelets alone, and a bad one is taken back", slow, async () => {
    const worker = {
      ...file.worker,
      kubelet: { configuration: { maxPods: 50 }, extraArgs: { "node-status-max-images": 5 } },
    };
    edit({ worker });
    expect(await restartsDuring(() => keeladm.ok("apply", "--yes"))).toEqual({
      cp1: [],
      cp2: [],
      cp3: [],
      w1: ["kubelet"],
    });
    await expect.poll(async () => (await (await kubectl()).json("get", "node", "w2")).status.capacity.pods).toBe("50");

    edit({ worker: { ...worker, kubelet: { extraArgs: { "no-such-flag": 1 } } } });
    expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("unknown flag: --no-such-flag"),
    });
    edit({ worker });
    expect(await lab.sh("w1", "ps -o args= -C kubelet; cat /var/lib/kubelet/config.yaml")).toMatch(
      /--node-status-max-images=5[^]*maxPods: 50/,
    );
    expect(await planned()).toEqual([]);
  });

  test("certificates and kubeconfigs follow a new endpoint, with no restart", async () => {
    edit({ spec: { ...file.spec, api: { endpoint: "api.lab.invalid:6443", extraSANs: ["other.lab.invalid"] } } });
    expect(await restartsDuring(() => keeladm.ok("apply"))).toEqual({ cp1: [], cp2: [], cp3: [], w1: [] });
    const config = (await keeladm.ok("kubeconfig")).stdout;
    expect(parse(config).clusters[0].cluster.server).toBe("https://api.lab.invalid:6443");
    const client = await kubectlWith(config);
    for (const name of file.controlPlanes) {
      const ask = (serverName) =>
        client.attempt(
          "--server",
          `https://${lab.address(name)}:6443`,
          "--tls-server-name",
          serverName,
          "get",
          "--raw",
          "/livez/ping",
        );
      await expect.poll(async () => (await ask("api.lab.invalid")).stdout).toBe("ok");
      expect((await ask("other.lab.invalid")).stdout).toBe("ok");
      expect((await ask("unlisted.lab.invalid")).stderr).toContain("certificate is valid for");
    }
    edit({ spec: { ...file.spec, api: { extraSANs: ["api.lab.invalid", "other.lab.invalid"] } } });
  });

  test("the pod range cannot be changed", async () => {
    lab.write({ ...file, spec: { ...file.spec, network: { podCIDRs: ["10.50.0.0/16"] } } });
    expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("10.244.0.0/16 → 10.50.0.0/16"),
    });
    edit({});
  });
});

describe("logins and diagnosis", () => {
  test("a limited login has only the rights of its group, and expires", async () => {
    const config = (await keeladm.ok("kubeconfig", "--user", "ada", "--group", "readers, inc.", "--ttl", "2h")).stdout;
    await (
      await kubectl()
    ).ok("create", "clusterrolebinding", "readers", "--clusterrole=view", "--group=readers, inc.");
    const ada = await kubectlWith(config);
    await expect.poll(() => ada.ok("auth", "can-i", "list", "pods")).toBe("yes");
    expect((await ada.attempt("get", "secrets")).stderr).toContain('User "ada" cannot list');
    const { validTo } = new X509Certificate(
      Buffer.from(parse(config).users[0].user["client-certificate-data"], "base64"),
    );
    expect(Math.round((Date.parse(validTo) - Date.now()) / 3_600_000)).toBe(2);
  });

  test("diagnose has every host's logs, and none of the secrets that were planted", async () => {
    const client = await kubectl();
    await client.ok("create", "secret", "generic", "planted", "--from-literal=key=planted-in-a-secret");
    await client.ok(
      "run",
      "planted",
      "--image=none.invalid/x",
      "--env=DB=planted-in-a-pod",
      "--overrides",
      '{"spec":{"nodeName":"absent"}}',
    );
    const token = await lab.sh("cp1", "kubeadm token create");
    const caKey = await lab.sh("cp1", "cat /etc/kubernetes/pki/ca.key");
    const logged = `token ${token}\n--oidc-client-secret=planted-in-a-flag\nhttps://user:planted-in-a-url@proxy.invalid\n${caKey}\nafter-the-secrets\n`;
    await lab.sh("cp1", 'cat >>"$(ls /var/log/pods/kube-system_etcd-*/etcd/*.log | tail -1)"', logged);

    const path = join(lab.folder, "diagnosis.tar.gz");
    expect((await keeladm.json("diagnose", "--out", path)).nodes).toHaveLength(5);
    expect(execFileSync("tar", ["-tzf", path], { encoding: "utf8" })).toMatch(/lab\/w2\/kubelet\.log/);
    const contents = execFileSync("tar", ["-xzOf", path], { encoding: "utf8", maxBuffer: 2 ** 28 });
    const secrets = ["planted-in-a", token, caKey.split("\n")[1], "PRIVATE KEY"];
    expect(["after-the-secrets", ...secrets].filter((text) => contents.includes(text))).toEqual(["after-the-secrets"]);
    await client.ok("delete", "pod", "planted", "--force", "--ignore-not-found");
  });
});

describe("repairing", () => {
  test("a stopped kubelet, a deleted Node and a lost manifest show with their reasons", async () => {
    await lab.sh("w1", "systemctl stop kubelet");
    await (await kubectl()).ok("delete", "node", "w2");
    await lab.sh("cp2", "rm /etc/kubernetes/manifests/kube-scheduler.yaml");
    const { stdout } = await keeladm.ok("plan");
    expect(stdout).toMatch(/w1 .*not running: kubelet/);
    expect(stdout).toMatch(/w2 .*its Node was deleted/);
    expect(stdout).toMatch(/cp2 .*missing: kube-scheduler/);
    await keeladm.ok("apply", "--yes");
    expect((await (await kubectl()).json("get", "node", "w2")).metadata.labels.disk).toBe("ssd");
    expect(Object.keys(await processesOn(lab, "cp2"))).toContain("kube-scheduler");
    expect(await planned()).toEqual([]);
  });

  test("a member that stands for no node is removed", async () => {
    await lab.sh(
      "cp1",
      listEtcdMembers.replace(
        "member list",
        `member add ghost --learner --peer-urls https://${lab.address("cp1").replace(/\d+$/, "1")}:2380`,
      ),
    );
    expect(await planned()).toMatchObject([
      { kind: "remove-etcd-member", reason: expect.stringContaining("no node has its address") },
    ]);
    await keeladm.ok("apply");
    expect(JSON.parse(await lab.sh("cp1", listEtcdMembers)).members).toHaveLength(3);
  });

  test(
    "a worker that does not answer is reported and passed over, and rejoins unaided when it boots",
    slow,
    async () => {
      await lab.powerOff("w2");
      edit({ worker: { ...file.worker, labels: { disk: "nvme" } } });
      expect(await keeladm.attempt("apply")).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/could not be reached:\n {2}w2/),
      });
      const client = await kubectl();
      expect((await client.json("get", "node", "w1")).metadata.labels.disk).toBe("nvme");
      await lab.boot("w2");
      await startPods(client, pod("after-boot", { nodeName: "w2" }));
      await client.ok("delete", "pod", "after-boot");
    },
  );

  test(
    "a reinstalled control plane is refused until `replace`, and is sent the image that it lacks",
    slow,
    async () => {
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
    },
  );
});

describe("shrinking", () => {
  test("a drain names the disruption budget that holds it, and goes on once that allows", async () => {
    const client = await kubectl();
    const budget = {
      apiVersion: "policy/v1",
      kind: "PodDisruptionBudget",
      metadata: { name: "keep-one" },
      spec: { minAvailable: 1, selector: { matchLabels: { app: "precious" } } },
    };
    await startPods(client, pod("precious", { nodeName: "w2" }), budget);
    edit({ workers: ["w1"] });
    expect(await planned()).toEqual([]);
    const { status, stderr } = await keeladm.attempt("apply", "--prune", "--yes", "--drain-timeout", "3s");
    expect([status, stderr]).toEqual([1, expect.stringMatching(/default\/precious is held: .*keep-one/)]);
    expect((await client.json("get", "pod", "precious")).status.phase).toBe("Running");

    await client.ok("delete", "poddisruptionbudget", "keep-one");
    await keeladm.ok("apply", "--prune", "--yes");
    expect(await readyNodes(client)).toEqual(["cp1", "cp2", "cp3", "w1"]);
    expect(await lab.sh("w2", "ls -d /var/lib/keeladm /etc/kubernetes/kubelet.conf 2>/dev/null || true")).toBe("");
  });

  test("with the first control plane dead, status, adding and removing all work through another", slow, async () => {
    await lab.powerOff("cp1");
    expect(await keeladm.json("status")).toMatchObject({ healthy: false, etcd: { failuresTolerated: 0 } });

    edit({ controlPlanes: ["cp1", "cp2"] });
    expect(await keeladm.attempt("apply", "--prune", "--yes", "--confirm", "lab")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("would lose the quorum"),
    });

    edit({ controlPlanes: ["cp2", "cp3", "w2"] });
    expect(await keeladm.attempt("apply", "--prune", "--yes")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("--confirm lab"),
    });
    await keeladm.ok("apply", "--prune", "--yes", "--confirm", "lab");
    expect(await voters()).toEqual(["cp2", "cp3", "w2"]);
    expect(await keeladm.json("status")).toMatchObject({
      healthy: true,
      nodes: ["cp2", "cp3", "w2", "w1"].map((name) => ({ name })),
    });
  });

  test("from three control planes to one", slow, async () => {
    edit({ controlPlanes: ["w2"] });
    await keeladm.ok("apply", "--prune", "--yes", "--confirm", "lab");
    expect(await voters()).toEqual(["w2"]);
    await expect
      .poll(() => lab.sh("w1", "grep '^  server' /etc/keeladm/haproxy.cfg"))
      .toBe(`server ${lab.address("w2")} ${lab.address("w2")}:6443 tcp-ut 10s`);
    await startPods(await kubectl(), pod("last", { nodeName: "w1" }));
  });
});
