// The node is the truth, and a saved plan is what runs. Each test starts from where the last one left the cluster.

import { appendFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { streamedFile, upload } from "../../src/clients/host/files.ts";
import { cliPath, kubectlFor, start } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { packages, previousVersion, scratchFolder, version } from "./support/machine.ts";
import { processesOn, readyNodes, restartsDuring } from "./support/workloads.ts";

const lab = new Lab("drift");
const { keeladm } = lab;
const at = (name) => join(lab.folder, name);
const configMap = (name) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, namespace: "default" },
  data: { size: "1" },
});
const steps = ({ actions }) => actions.map(({ kind, node = "" }) => `${kind} ${node}`.trim());
const valuesIn = ({ actions }) =>
  actions.flatMap(({ values }) => values.map(({ path, from, to }) => `${path}: ${from} → ${to}`));
const restartsOf = (...args) => restartsDuring(lab, ["cp", "w"], () => keeladm.ok(...args));
let kubectl;

function write(kubelet = {}) {
  const spec = {
    addons: [{ name: "site", manifests: "./site.json" }],
    artifacts: { from: "packages" },
    timeouts: { component: "60s" },
  };
  lab.write({
    controlPlanes: ["cp"],
    workers: ["w"],
    worker: { kubelet: { extraArgs: { v: "1" }, ...kubelet } },
    spec,
  });
}

beforeAll(async () => {
  writeFileSync(
    at("site.json"),
    JSON.stringify({ apiVersion: "v1", kind: "List", items: ["one", "two"].map(configMap) }),
  );
  await lab.boot("cp", "w");
  write();
});
afterAll(() => lab.close());

test("a saved plan creates the cluster, and an idle apply then takes one command on each host", async () => {
  await keeladm.ok("plan", "--out", at("plan"));
  await keeladm.ok("apply", "--plan", at("plan"));
  kubectl = await kubectlFor(keeladm);

  expect(await keeladm.json("apply", "--trace", at("trace"))).toMatchObject({ actions: [], warnings: [] });
  const { traceEvents } = JSON.parse(readFileSync(at("trace"), "utf8"));
  const { pid } = traceEvents.find(({ args }) => args?.name.includes(lab.address("w")));
  expect(
    traceEvents.filter((event) => event.pid === pid && event.ph === "X" && !/login|ssh/i.test(event.name)),
  ).toHaveLength(1);
  expect((await keeladm.attempt("status", "--check")).status).toBe(0);
});

test("a kubelet that someone has replaced with an older one is seen and put right", async () => {
  await upload(
    await lab.host("w"),
    await streamedFile(join((await packages(previousVersion)).programs, "kubelet")),
    "/root/kubelet",
    0o755,
  );
  await lab.sh("w", 'mv /root/kubelet "$(command -v kubelet)"');
  expect(valuesIn(await keeladm.json("plan"))).toEqual([`installed: ${previousVersion} → ${version}`]);
  await lab.sh("w", "systemctl restart kubelet");
  await expect
    .poll(async () => valuesIn(await keeladm.json("plan")))
    .toEqual([`version: ${previousVersion} → ${version}`]);

  expect(steps(await keeladm.json("apply", "--yes"))).toEqual([
    "stage-artifacts w",
    "drain-node w",
    "update-kubelet w",
    "uncordon-node w",
  ]);
  expect(await lab.sh("w", "kubelet --version")).toContain(version);
});

test("so are its files, and flags that it runs with and no file has", async () => {
  await lab.sh("w", "echo 'maxPods: 7' >>/var/lib/kubelet/config.yaml");
  expect(valuesIn(await keeladm.json("plan"))).toEqual(["configuration.maxPods: 7 → null"]);
  expect(await restartsOf("apply", "--yes")).toEqual({ cp: [], w: ["kubelet"] });
  expect(await lab.sh("w", "grep -l 'maxPods: 7' /var/lib/kubelet/config.yaml /var/lib/keeladm/replaced/*/*")).toMatch(
    /^\S+replaced\S+$/,
  );

  const flags = "/var/lib/kubelet/kubeadm-flags.env";
  await lab.sh(
    "w",
    `sed -i s/--v=1/--v=4/ ${flags}; systemctl restart kubelet; sleep 1; sed -i s/--v=4/--v=1/ ${flags}`,
  );
  expect(valuesIn(await keeladm.json("plan"))).toEqual(["--v: 4 → 1"]);
  await keeladm.ok("apply", "--yes");

  await lab.sh("w", "rm /var/lib/kubelet/config.yaml");
  expect(await restartsOf("apply")).toEqual({ cp: [], w: [] });
  await keeladm.ok("plan", "--check");
});

test("and a manifest whose edit has taken the API down", async () => {
  await lab.sh(
    "cp",
    "sed -i 's/^    - kube-apiserver$/&\\n    - --no-such-flag=1/' /etc/kubernetes/manifests/kube-apiserver.yaml",
  );
  await expect.poll(() => lab.sh("cp", "pgrep -x kube-apiserver || true")).toBe("");
  expect((await keeladm.attempt("status", "--check")).status).toBe(3);
  expect((await keeladm.ok("plan")).stdout).toContain(
    "    kube-apiserver.yaml --no-such-flag: 1 → (unset)\n    restarts kube-apiserver",
  );
  const { etcd } = await processesOn(lab, "cp");
  await keeladm.ok("apply", "--yes");
  expect(await processesOn(lab, "cp")).toMatchObject({ etcd, "kube-apiserver": expect.any(String) });
});

test("and a containerd that no longer serves Kubernetes", async () => {
  await lab.sh(
    "w",
    `sed -i '1i disabled_plugins = ["io.containerd.grpc.v1.cri"]' /etc/containerd/config.toml; systemctl restart containerd`,
  );
  expect(valuesIn(await keeladm.json("plan"))).toEqual(["criPlugin: false → true"]);
  await keeladm.ok("apply", "--yes");
  expect(await readyNodes(kubectl)).toEqual(["cp", "w"]);
});

test("and an add-on's objects", async () => {
  await kubectl.ok("delete", "configmap", "one");
  await kubectl.ok("patch", "configmap", "two", "--patch", '{"data": {"size": "9"}}');
  const planned = await keeladm.json("plan");
  expect(planned.actions).toMatchObject([
    { kind: "repair-addon", summary: expect.stringContaining("deleted ConfigMap default/one") },
  ]);
  expect(valuesIn(planned)).toEqual(["ConfigMap default/two data.size: 9 → 1"]);
  await keeladm.ok("apply", "--yes");
  expect(await kubectl.ok("get", "configmap", "one", "two", "-o", "jsonpath={.items[*].data.size}")).toBe("1 1");
});

test("a saved plan is refused once the file or the cluster has moved, and else runs unasked", async () => {
  const stale = { status: 4, stderr: expect.stringContaining("the plan is stale") };
  write({ configuration: { maxPods: 60 } });
  await keeladm.ok("plan", "--out", at("plan"));
  write({ configuration: { maxPods: 61 } });
  expect(await keeladm.attempt("apply", "--plan", at("plan"))).toMatchObject(stale);

  write({ configuration: { maxPods: 60 } });
  await lab.sh("cp", "systemctl stop keeladm-agent");
  expect(await keeladm.attempt("apply", "--plan", at("plan"))).toMatchObject(stale);
  await lab.sh("cp", "systemctl start keeladm-agent");
  expect(await restartsOf("apply", "--plan", at("plan"))).toEqual({ cp: [], w: ["kubelet"] });
});

test("dry runs print their plans, and change nothing", async () => {
  const certificates = await keeladm.json("certs", "check");
  expect(steps(await keeladm.json("certs", "renew", "--dry-run"))).toEqual(["renew-certificates cp"]);
  expect((await keeladm.ok("destroy", "--dry-run")).stdout).toMatch(
    /^- +w +reset-host.*\n- +cp +reset-host.*\n +destroys its etcd data/,
  );
  expect(await keeladm.attempt("recover", "--from", "cp", "--dry-run")).toMatchObject({ status: 4 });
  expect(await keeladm.json("certs", "check")).toEqual(certificates);
});

test("an agent that does not stay up is rolled back", async () => {
  const copy = scratchFolder();
  for (const name of ["dist", "package.json"])
    cpSync(join(dirname(cliPath), "../..", name), join(copy, name), { recursive: true });
  appendFileSync(join(copy, "dist/agent.mjs"), "\n}");
  const result = await start(process.execPath, [join(copy, "dist/cli/keeladm.js"), "apply", "-f", lab.file]).done;
  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining("the old one runs again") });
  await keeladm.ok("plan", "--check");
});

test("a worker whose kubelet will not start holds up no add-on", async () => {
  await lab.sh(
    "w",
    "printf '[Service]\\nExecStartPre=false\\n' >/etc/systemd/system/kubelet.service.d/broken.conf; systemctl daemon-reload; systemctl stop kubelet",
  );
  writeFileSync(
    at("site.json"),
    JSON.stringify({ apiVersion: "v1", kind: "List", items: ["one", "two", "three"].map(configMap) }),
  );
  const { status, stdout } = await keeladm.attempt("apply", "--yes", "-o", "json");
  expect({ status, ...JSON.parse(stdout) }).toMatchObject({ status: 1, problems: [{ node: "w" }] });
  expect(await kubectl.ok("get", "configmap", "three")).toContain("three");
});
