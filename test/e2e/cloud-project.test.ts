import { once } from "node:events";
import { symlinkSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { actAsAddons } from "../openstack/cloud-addons.ts";
import { cloudUser, emptyProject } from "../openstack/user.ts";
import { useHelm, writeChart } from "./support/charts.ts";
import { keeladmWith, kubectlFor } from "./support/cli.ts";
import { startCloudOn } from "./support/cloud-on-hosts.ts";
import { Lab } from "./support/lab.ts";
import { packages } from "./support/machine.ts";
import { mirrorFolder } from "./support/mirror.ts";
import { fetchAcrossNodes, readyNodes } from "./support/workloads.ts";

// From an empty project to a cluster, whose servers are local hosts. The test stands in for the amphora and the cloud controller.
const lab = new Lab("cloud-project");
const keeladm = keeladmWith(["-f", lab.file]);
const [control, worker] = ["prod-control-1", "prod-worker-1"];
const [nextControl, nextWorker] = [`${control}v2`, `${worker}v2`];
const backup = join(lab.folder, "backup.tar");
let cloud, mirror, amphora, kubectl, before;

const members = async () => {
  const [{ id }] = await user.project.list("pools");
  return (await user.project.call("load-balancer", "GET", `lbaas/pools/${id}/members`)).body.members;
};

/** Passes a connection to the first member that takes it. */
async function balance(client) {
  client.on("error", () => {});
  for (const { address, protocol_port } of await members().catch(() => [])) {
    const server = connect(protocol_port, address).setTimeout(
      3000,
      () => server.connecting && server.destroy(new Error()),
    );
    if (await once(server, "connect").catch(() => undefined))
      return void client.pipe(server.on("error", () => client.destroy())).pipe(client);
  }
  client.destroy();
}

/** While `work` runs, lifts the taint of each new Node, once the controller's chart is there. */
async function withCloudController(work) {
  const done = new AbortController();
  const lift = `export KUBECONFIG=/etc/kubernetes/admin.conf; kubectl --request-timeout=3s -n kube-system get configmap controller &&
    kubectl --request-timeout=3s taint nodes --all node.cloudprovider.kubernetes.io/uninitialized-`;
  const lifting = (async () => {
    for (; !done.signal.aborted; await sleep(2000))
      for (const { name } of cloud.servers.filter((server) => server.name.includes("control")))
        await lab.atConsole(name, lift).catch(() => {});
  })();
  return work().finally(() => (done.abort(), lifting));
}

beforeAll(async () => {
  const files = await mirrorFolder();
  symlinkSync(join((await packages()).images, "busybox.tar"), join(files, "busybox.tar"));
  ({ cloud, mirror } = await startCloudOn(lab, [control, worker, nextControl, nextWorker], files));
  amphora = createServer((client) => void balance(client));
  await once(amphora.listen(6443, lab.onSegment(254)), "listening");
  await useHelm();
  const data = { name: "{{ .Values.cluster.name }}", secret: "{{ .Values.secret.name }}" };
  writeChart(join(lab.folder, "controller"), {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "controller" },
    data,
  });
});

const user = cloudUser(() => cloud.authUrl);

afterAll(async () => {
  amphora?.close();
  cloud?.stop();
  mirror?.stop();
  await lab.close();
});

function write(image) {
  const spec = {
    artifacts: { from: "packages" },
    api: { loadBalancer: { octavia: {} } },
    openstack: { cloudController: { chart: "./controller" } },
  };
  writeFileSync(
    lab.file,
    user.fileOf({ ...emptyProject, image, flavor: "diskless", bootVolume: { sizeGiB: 2 }, spec }),
  );
}

async function expectProviderIds() {
  for (const { id, name } of cloud.servers)
    expect((await kubectl.json("get", "node", name)).spec.providerID).toBe(`openstack:///${id}`);
}

test("apply makes it all, reaches the worker through the way in, and gives a kubeconfig for the balancer", async () => {
  before = await user.project.holdings();
  write("debian");
  const { stdout, stderr } = await withCloudController(() => keeladm.ok("apply", "--verbose"));
  kubectl = await kubectlFor(keeladm);
  expect(await kubectl.ok("config", "view")).toContain(`https://${lab.onSegment(254)}:6443`);
  expect(await kubectl.ok("config", "view")).not.toContain("tls-server-name");
  expect(await readyNodes(kubectl)).toEqual([control, worker]);
  expect(await user.project.list("floatingips")).toHaveLength(2);
  expect(await lab.atConsole(worker, "journalctl --unit ssh --output cat | grep Accepted")).toContain(
    lab.address(control),
  );

  const { data } = await kubectl.json("get", "--namespace=kube-system", "secret/keeladm-cloud-config");
  const [{ secret }] = cloud.credentials;
  expect(atob(data["cloud.conf"])).toContain(secret);
  for (const hidden of [secret, "c0rrect"]) expect(stdout + stderr).not.toContain(hidden);
  expect(await keeladm.json("apply")).toMatchObject({ actions: [], warnings: [] });
});

test("a new image replaces both servers, and with them the way in and the balancer's member", async () => {
  write("debian-next");
  expect((await keeladm.ok("plan")).stdout).toMatch(/image.*debian.*debian-next/);
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({ status: 4 });
  await withCloudController(() => keeladm.ok("apply", "--yes", "--confirm", "prod"));
  expect(cloud.servers.map(({ name }) => name)).toEqual([nextControl, nextWorker]);
  expect([await members(), cloud.volumes]).toMatchObject([[{ name: nextControl }], { length: 2 }]);
  expect(await readyNodes(kubectl)).toEqual([nextControl, nextWorker]);
  await expectProviderIds();
  expect(await keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });
});

test("after a restore onto a new server, its Node has that one's provider ID, and keeps its range and labels", async () => {
  await kubectl.ok("label", "node", nextControl, "mine=kept");
  const { podCIDR } = (await kubectl.json("get", "node", nextControl)).spec;
  await keeladm.ok("backup", "--out", backup);
  const { id } = cloud.servers.find(({ name }) => name === nextControl);
  await user.project.call("compute", "DELETE", `servers/${id}`);
  await user.project.awaitServer(id, 404);

  await withCloudController(async () => {
    await keeladm.ok("restore", backup, "--yes", "--confirm", "prod");
    await expectProviderIds();
    await keeladm.ok("apply", "--yes");
  });
  const renewed = await kubectl.json("get", "node", nextControl);
  expect(renewed).toMatchObject({ metadata: { labels: { mine: "kept" } }, spec: { podCIDR } });
  for (const name of [nextControl, nextWorker])
    await lab.atConsole(name, `curl -s http://${mirror.host}/busybox.tar | ctr -n k8s.io images import -`);
  expect((await fetchAcrossNodes(kubectl, nextControl, nextWorker)).page).toBe("hello");
  expect(await keeladm.json("status")).toMatchObject({ healthy: true });
});

test("destroy leaves nothing but the data volume, and names that", async () => {
  const { data } = await kubectl.json("get", "--namespace=kube-system", "configmap/controller");
  const { volume } = await actAsAddons(user.project, data.name, await user.project.named("subnets", "keeladm-prod"));
  const { stdout, stderr } = await keeladm.ok("destroy", "--confirm", "prod", "-o", "json");
  expect(JSON.parse(stdout).keptVolumes).toEqual([{ id: volume.id, sizeGiB: 1, claim: "shop/orders" }]);
  expect(stderr).toContain(`${volume.id} of shop/orders (1 GiB) is kept`);
  expect(await user.project.holdings()).toEqual({ ...before, volumes: [volume.id] });
});
