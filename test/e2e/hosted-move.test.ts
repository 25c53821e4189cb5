import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { keeladmWith, kubectlFor } from "./support/cli.ts";
import { startHosting } from "./support/hosting.ts";
import { Lab } from "./support/lab.ts";
import { serveSelfJoining } from "./support/self-joined.ts";
import { fetchAcrossNodes, pod, readyNodes, startPods } from "./support/workloads.ts";

// One cluster, whose control plane goes from a host into pods and back while its workers run on.
const lab = new Lab("hosted-move");
const { keeladm } = lab;
let dev, selfJoining, kubectl, containers;

function write({ controlPlanes, replicas = 1, workers = ["w1"] }) {
  const edge = controlPlanes && { kubeconfig: dev.kubeconfig, namespace: "edge" };
  // Without one, the control planes would need a way to the hosting cluster's API.
  const loadBalancer = controlPlanes && { keepalived: { addresses: [lab.onSegment(200)] } };
  lab.write({
    controlPlanes,
    control: controlPlanes ? {} : dev.hosted({ replicas, namespace: "edge" }),
    workers,
    morePools: workers.length > 0 ? [selfJoining.pool] : [],
    spec: { artifacts: selfJoining.artifacts, api: { ...dev.api("lab", edge), loadBalancer } },
  });
}

// The hosting cluster has no route to the hosts, so the gateway does not lead to a control plane there.
const kubectlAt = (host) => kubectlFor(keeladm, "--server", `${lab.address(host)}:6443`);
const containersOf = () =>
  kubectl.ok("get", "pods", "-o", "jsonpath={.items[*].status.containerStatuses[*].containerID}");

async function expectWhole(nodes) {
  await expect.poll(() => readyNodes(kubectl)).toEqual(nodes);
  expect(atob((await kubectl.json("get", "secret", "vault")).data.word)).toBe("open-sesame");
  for (const name of ["on-s1", "on-w1"]) await expect.poll(() => kubectl.ok("exec", name, "--", "hostname")).toBe(name);
  expect(await containersOf()).toBe(containers);
  expect((await fetchAcrossNodes(kubectl, "s1", "w1")).page).toBe("hello");
  expect(await keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });
}

beforeAll(async () => {
  dev = await startHosting();
  selfJoining = await serveSelfJoining(lab, "cp");
  await lab.boot("w1");
  await lab.openWayTo(dev.gateway);
  write({});
  await dev.prepare(lab.file);
  await dev.kubectl.ok("create", "namespace", "edge");
  write({ controlPlanes: ["cp"] });
  await keeladm.ok("apply");
  kubectl = await kubectlAt("cp");
});

afterAll(async () => {
  await selfJoining?.stop();
  await lab.close();
  await keeladmWith(["--name", "dev"]).ok("down");
});

test("on hosts, it has a listed worker and one that joined by itself, each with a pod", async () => {
  await selfJoining.boot("s1");
  await expect.poll(() => readyNodes(kubectl)).toEqual(["cp", "s1", "w1"]);
  await kubectl.ok("create", "secret", "generic", "vault", "--from-literal=word=open-sesame");
  await startPods(kubectl, pod("on-w1", { nodeName: "w1" }), pod("on-s1", { nodeName: "s1" }));
  containers = await containersOf();
});

test("a backup of a cluster on hosts restores as a hosted one, once the old control plane is off", async () => {
  const path = join(lab.folder, "from-hosts.tar");
  await keeladm.ok("backup", "--out", path);
  write({});
  expect(await keeladm.attempt("restore", path, "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("cp"),
  });
  expect(await dev.kubectl.ok("get", "secrets,persistentvolumeclaims", "--namespace=edge")).toBe("");
  await lab.powerOff("cp");
  await keeladm.ok("restore", path, "--yes");
  await keeladm.ok("apply", "--yes");
  kubectl = await kubectlFor(keeladm);
  await expectWhole(["s1", "w1"]);
});

test("a node joins it by itself, and a host that has a balancer by plain kubeadm", async () => {
  await selfJoining.boot("s2");
  await expect.poll(() => readyNodes(kubectl)).toEqual(["s1", "s2", "w1"]);
  await lab.boot("plain");
  const files =
    "etc/keeladm opt/keeladm/agent.mjs etc/sysctl.d/90-keeladm.conf etc/systemd/system/keeladm-{balancer,agent}.service";
  await lab.sh(
    "plain",
    "base64 -d | tar -C / -xz; sysctl -qp /etc/sysctl.d/90-keeladm.conf; systemctl enable --now keeladm-balancer keeladm-agent",
    await lab.sh("w1", `tar -C / -cz ${files} | base64`),
  );
  const { endpoint, token, caCertHashes } = JSON.parse((await keeladm.ok("join-info", "create")).stdout);
  const flags = `--token ${token} --discovery-token-ca-cert-hash ${caCertHashes[0]} --ignore-preflight-errors=SystemVerification,Swap`;
  await lab.sh("plain", `kubeadm join ${endpoint} ${flags}`);
  await expect.poll(() => readyNodes(kubectl)).toEqual(["plain", "s1", "s2", "w1"]);
  expect((await fetchAcrossNodes(kubectl, "s2", "plain")).page).toBe("hello");
  await lab.powerOff("s2", "plain");
  await kubectl.ok("delete", "node", "s2", "plain");
});

test("its backup restores onto a host, once the pods are stopped", async () => {
  const path = join(lab.folder, "from-pods.tar");
  await keeladm.ok("backup", "--out", path);
  await lab.boot("cp2");
  write({ controlPlanes: ["cp2"] });
  expect(await keeladm.attempt("restore", path, "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("replicas: 0"),
  });
  write({ replicas: 0 });
  await keeladm.ok("apply", "--yes");
  expect(await dev.pods("edge")).toEqual([]);
  write({ controlPlanes: ["cp2"] });
  await keeladm.ok("restore", path, "--yes");
  kubectl = await kubectlAt("cp2");
  await expect.poll(() => readyNodes(kubectl)).toEqual(["cp2", "s1", "w1"]);
});

test("the old file can neither take the workers back nor reset them, and destroys only its own pods", async () => {
  write({});
  for (const command of [
    ["apply", "--yes"],
    ["destroy", "--confirm", "lab"],
  ])
    expect(await keeladm.attempt(...command)).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("restored from this one"),
    });
  write({ workers: [] });
  await keeladm.ok("destroy", "--confirm", "lab");
  expect(await dev.kubectl.ok("get", "all,secrets,persistentvolumeclaims,tlsroutes,leases", "--namespace=edge")).toBe(
    "",
  );
  write({ controlPlanes: ["cp2"] });
  await keeladm.ok("apply", "--yes");
  await expectWhole(["cp2", "s1", "w1"]);
});
