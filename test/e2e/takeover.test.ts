// A cluster, a backup and a bundle that the last release has made, in the hands of this one.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { keeladmWith, kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { bareImage, scratchFolder, version, withCache } from "./support/machine.ts";
import { releasedProgram, whyNoRelease } from "./support/release.ts";
import { networkPolicy, readyNodes, restartsDuring } from "./support/workloads.ts";

describe.skipIf(whyNoRelease())("what the last release has made", () => {
  const lab = new Lab("takeover");
  const { keeladm } = lab;
  const at = (name) => join(lab.folder, name);
  const settings = {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "settings", namespace: "default" },
    data: { size: "1" },
  };
  let released;

  function write(controlPlanes, workers, spec = {}) {
    const kubernetes = { encryptSecrets: true, apiServer: { extraArgs: { "event-ttl": "2h" } } };
    const kubelet = { extraArgs: { v: "1" }, configuration: { maxPods: 50, syncFrequency: "1m" } };
    const addons = [{ name: "site", manifests: "./site.json" }];
    lab.write({
      controlPlanes,
      workers,
      worker: { kubelet, labels: { disk: "ssd" } },
      spec: { kubernetes, addons, ...spec },
    });
  }

  beforeAll(async () => {
    const program = await releasedProgram();
    released = lab.keeladmAt(program).json;
    const contents = ["--from", "packages", "--kubernetes-version", version, "--os", "debian-13"];
    const env = { KEELADM_HOME: withCache(scratchFolder()) };
    await keeladmWith([], { env }, program).ok("bundle", ...contents, "--out", at("k8s.tar"));

    writeFileSync(at("site.json"), JSON.stringify(settings));
    await lab.boot("cp1", "cp2", "w1");
    // kubeadm writes the manifests of a founder and of a control plane that joins in different ways.
    for (const controlPlanes of [["cp1"], ["cp1", "cp2"]]) {
      write(controlPlanes, ["w1"]);
      await released("apply");
    }
    await (await kubectlFor(keeladm)).ok("create", "secret", "generic", "word", "--from-literal=text=kept");
    await released("backup", "--out", at("backup"));
  });
  afterAll(() => lab.close());

  /** Every path through a value, with the type at its end. */
  const shapeOf = (value, path = "") =>
    typeof value === "object" && value !== null
      ? Object.entries(value).flatMap(([key, child]) => shapeOf(child, `${path}.${Array.isArray(value) ? "[]" : key}`))
      : [`${path}: ${typeof value}`];

  test("commands print the JSON fields that they did", async () => {
    write(["cp1", "cp2"], [], { addons: [] });
    for (const words of [["status"], ["certs", "check"], ["plan", "--prune"], ["validate"]])
      expect(shapeOf(await keeladm.json(...words))).toEqual(expect.arrayContaining(shapeOf(await released(...words))));
    write(["cp1", "cp2"], ["w1"]);
  });

  test("a policy that was ignored is not enforced unasked, and no token is made that nothing would approve", async () => {
    const kubectl = await kubectlFor(keeladm);
    await kubectl.apply(networkPolicy("deny-all", {}));
    expect((await keeladm.attempt("plan")).stdout).toContain("cut what they deny: default/deny-all");
    expect(await keeladm.attempt("apply")).toMatchObject({ status: 4 });
    expect((await keeladm.attempt("join-info", "create")).stderr).toContain("Run `keeladm apply` first");
    await kubectl.ok("delete", "networkpolicy", "deny-all");
  });

  test("a rotation does not write over a manifest that was edited by hand, though no baseline shows it", async () => {
    const manifest = "/etc/kubernetes/manifests/kube-controller-manager.yaml";
    const refusal = async () => (await keeladm.attempt("rotate", "ca", "--dry-run")).stderr;
    expect(await refusal()).not.toContain("has edits");
    await lab.sh(
      "cp2",
      `cp ${manifest} /root/saved; sed '/- --leader-elect=/{p;s/--.*/--v=1/}' /root/saved >${manifest}`,
    );
    expect(await refusal()).toContain("cp2: kube-controller-manager.yaml has edits that the file lacks");
    // The next test counts restarts, so these two must be over.
    const running = () => lab.sh("cp2", "pgrep -af -- '--use-service-[a]ccount-credentials'");
    await expect.poll(running).toContain("--v=1");
    await lab.sh("cp2", `cat /root/saved >${manifest}`);
    await expect.poll(running).not.toContain("--v=1");
    await expect.poll(() => lab.sh("cp2", "curl -sk https://localhost:10257/healthz")).toBe("ok");
  });

  test("the first apply asks nothing and restarts no component, and the next has nothing to do", async () => {
    const { actions, warnings } = await keeladm.json("plan");
    expect([new Set(actions.map(({ kind }) => kind)), warnings]).toEqual([
      new Set(["prepare-node", "configure-cluster", "record-baseline"]),
      [],
    ]);
    const restarts = await restartsDuring(lab, ["cp1", "cp2", "w1"], () => keeladm.ok("apply"));
    expect(restarts).toEqual({ cp1: [], cp2: [], w1: [] });
    expect(await keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });
  });

  test("its bundle installs a bare host", async () => {
    await lab.bootFrom(await bareImage("trixie"), "w2");
    write(["cp1", "cp2"], ["w1", "w2"], { artifacts: { bundles: ["./k8s.tar"] } });
    // A plan for a host that has yet to get its packages holds all that will run there.
    await keeladm.ok("plan", "--out", at("plan"));
    await keeladm.ok("apply", "--plan", at("plan"));
    expect(await readyNodes(await kubectlFor(keeladm))).toEqual(["cp1", "cp2", "w1", "w2"]);
  });

  test("its backup is restored, with its Secrets", async () => {
    await lab.powerOff("cp1", "cp2", "w2");
    await lab.boot("new");
    write(["new"], ["w1"]);
    const { actions } = await keeladm.json("restore", at("backup"), "--dry-run");
    expect(actions.map(({ kind }) => kind)).toEqual(["stamp-host", "restore-etcd", "appoint-founder"]);
    expect(await lab.sh("new", "ls /var/lib/keeladm 2>/dev/null || true")).toBe("");

    await keeladm.ok("restore", at("backup"), "--yes");
    const kubectl = await kubectlFor(keeladm);
    expect((await kubectl.json("get", "secret", "word")).data.text).toBe(btoa("kept"));
    expect(await readyNodes(kubectl)).toEqual(["new", "w1"]);
  });
});
