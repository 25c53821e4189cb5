import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { kubectlFor, kubectlWith } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import {
  listEtcdMembers,
  pingAs,
  pod,
  processesOn,
  readyNodes,
  restartsDuring,
  startControlledPod,
  startPods,
  taintsOf,
} from "./support/workloads.ts";

// A cluster with one control plane, through its life. Each test starts from where the last one left it.
const lab = new Lab("day-two");
const { keeladm } = lab;
let file = { controlPlanes: ["cp1"], workers: ["w1"] };

const edit = (changes) => lab.write((file = { ...file, ...changes }));
const kubectl = () => kubectlFor(keeladm);
const planned = async (...flags) => (await keeladm.json("plan", ...flags)).actions;
const touched = (actions) => [...new Set(actions.map(({ node }) => node))];
const restarts = (work) => restartsDuring(lab, ["cp1", "w1"], work);

beforeAll(async () => {
  await lab.boot("cp1", "w1", "w2");
  edit({});
  await keeladm.ok("apply");
});

afterAll(() => lab.close());

describe("growing", () => {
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
    expect(await readyNodes(await kubectl())).toEqual(["cp1", "w1", "w2"]);
  });
});

describe("reconfiguring", () => {
  test("labels and taints follow the file, and other people's stay", async () => {
    const client = await kubectl();
    await client.ok("label", "node", "w1", "theirs=kept");
    edit({ worker: { labels: { disk: "hdd", gone: "soon" }, taints: ["dedicated=db:PreferNoSchedule"] } });
    await keeladm.ok("apply");
    expect(taintsOf(await client.json("get", "node", "w1"))).toEqual([
      { key: "dedicated", value: "db", effect: "PreferNoSchedule" },
    ]);
    edit({ worker: { labels: { disk: "ssd" } } });
    expect((await keeladm.ok("plan")).stdout).toContain("label disk: hdd → ssd");
    await keeladm.ok("apply");
    const node = await client.json("get", "node", "w1");
    const { disk, theirs, gone } = node.metadata.labels;
    expect([disk, theirs, gone, taintsOf(node)]).toEqual(["ssd", "kept", undefined, []]);
  });

  test("a flag restarts its component alone, and only when confirmed", async () => {
    edit({ spec: { kubernetes: { scheduler: { extraArgs: { "contention-profiling": false } } } } });
    expect((await keeladm.ok("plan")).stdout).toContain(
      "scheduler.extraArgs.contention-profiling: (unset) → false\n    restarts kube-scheduler",
    );
    const restarted = await restarts(async () => {
      expect(await keeladm.attempt("apply")).toMatchObject({ status: 4, stderr: expect.stringContaining("--yes") });
      await keeladm.ok("apply", "--yes");
    });
    expect(restarted).toEqual({ cp1: ["kube-scheduler"], w1: [] });
    expect(await lab.sh("cp1", "ps -o args= -C kube-scheduler")).toContain("--contention-profiling=false");
    expect(
      await (await kubectl()).ok("get", "configmap", "kubeadm-config", "--namespace=kube-system", "--output=yaml"),
    ).toContain("contention-profiling");
  });

  test("a pool's kubelet settings restart its kubelets alone, and a bad one is taken back", async () => {
    const worker = {
      ...file.worker,
      kubelet: { configuration: { maxPods: 50 }, extraArgs: { "node-status-max-images": 5 } },
    };
    edit({ worker });
    expect(await restarts(() => keeladm.ok("apply", "--yes"))).toEqual({ cp1: [], w1: ["kubelet"] });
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
    expect(await restarts(() => keeladm.ok("apply"))).toEqual({ cp1: [], w1: [] });
    const config = (await keeladm.ok("kubeconfig")).stdout;
    expect(parse(config).clusters[0].cluster.server).toBe("https://api.lab.invalid:6443");
    const client = await kubectlWith(config);
    const ask = (name) => pingAs(client, lab.address("cp1"), name);
    await expect.poll(async () => (await ask("api.lab.invalid")).stdout).toBe("ok");
    expect((await ask("other.lab.invalid")).stdout).toBe("ok");
    expect((await ask("unlisted.lab.invalid")).stderr).toContain("certificate is valid for");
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
    expect((await keeladm.json("diagnose", "--out", path)).nodes).toHaveLength(3);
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
    await lab.sh("cp1", "rm /etc/kubernetes/manifests/kube-scheduler.yaml");
    const { stdout } = await keeladm.ok("plan");
    expect(stdout).toMatch(/w1 .*not running: kubelet/);
    expect(stdout).toMatch(/w2 .*its Node was deleted/);
    expect(stdout).toMatch(/cp1 .*missing: kube-scheduler/);
    await keeladm.ok("apply", "--yes");
    expect((await (await kubectl()).json("get", "node", "w2")).metadata.labels.disk).toBe("ssd");
    expect(Object.keys(await processesOn(lab, "cp1"))).toContain("kube-scheduler");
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
    expect(JSON.parse(await lab.sh("cp1", listEtcdMembers)).members).toHaveLength(1);
  });

  test("a worker that does not answer is reported and passed over, and rejoins unaided when it boots", async () => {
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
  });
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
    await client.apply(budget);
    await startControlledPod(client, "precious", "w2");
    edit({ workers: ["w1"] });
    expect(await planned()).toEqual([]);
    const { status, stderr } = await keeladm.attempt("apply", "--prune", "--yes", "--drain-timeout", "3s");
    expect([status, stderr]).toEqual([1, expect.stringMatching(/default\/precious-0 is held: .*keep-one/)]);
    expect((await client.json("get", "pod", "precious-0")).status.phase).toBe("Running");

    await client.ok("delete", "poddisruptionbudget", "keep-one");
    await keeladm.ok("apply", "--prune", "--yes");
    expect(await readyNodes(client)).toEqual(["cp1", "w1"]);
    expect(await lab.sh("w2", "ls -d /var/lib/keeladm /etc/kubernetes/kubelet.conf 2>/dev/null || true")).toBe("");
  });
});
