import { once } from "node:events";
import { createServer } from "node:https";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { renderChart } from "../../src/resources/addons/helm.ts";
import { imagesIn } from "../../src/resources/addons/images.ts";
import { parseManifests } from "../../src/resources/addons/read-manifests.ts";
import { readAddons } from "../../src/resources/addons/wanted.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { smallest } from "../spec/files.ts";
import { addonRuns } from "./support/addon-runs.ts";
import { startBareApi } from "./support/bare-api.ts";
import { useHelm, writeChart } from "./support/charts.ts";
import { never, scratchFolder, version } from "./support/machine.ts";

// The tests reach no network, so the charts are brought to them: `helm pull --untar` each in WORKLOAD_CHARTS.
const charts = process.env.WORKLOAD_CHARTS;
let api, runs;

beforeAll(async () => {
  await useHelm();
  api = await startBareApi({ names: ["kubernetes"], flags: ["--allow-privileged"] });
  const { cert, key } = api.authority.issue("helm", "/O=system:masters/CN=helm");
  runs = await addonRuns({ ...api, helmCredentials: { ca: api.authority.cert, cert, key } });
});

afterAll(() => api?.stop());

/** With no network plugin keeladm waits for no pod, and none can start here. */
function wantedWith({ loadBalancer, ...keys }) {
  const lines = Object.entries({ network: { cni: "none", loadBalancer }, ...keys });
  return readAddons(
    parseCluster(smallest + lines.map(([key, value]) => `  ${key}: ${JSON.stringify(value)}\n`).join("")),
  );
}

const get = async (namespace, object) => JSON.parse(await api.kubectl("get", `-n=${namespace}`, object, "-o=json"));
const pool = async () => (await get("metallb-system", "ipaddresspool/keeladm")).spec.addresses;

function definitionOf(kind, plural) {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1beta1", served: true, storage: true, schema }];
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.metallb.io` },
    spec: { group: "metallb.io", scope: "Namespaced", names: { kind, plural }, versions },
  };
}

test("the addresses follow a chart's definitions, are put back when edited, and go before it", async () => {
  const chart = join(scratchFolder(), "definitions");
  const items = [definitionOf("IPAddressPool", "ipaddresspools"), definitionOf("L2Advertisement", "l2advertisements")];
  writeChart(chart, { apiVersion: "v1", kind: "List", items });
  const wanted = await wantedWith({ loadBalancer: { chart, addresses: ["192.0.2.200"] } });
  await runs.apply(wanted);
  const edit = JSON.stringify({ spec: { addresses: ["192.0.2.99/32"] } });
  await api.kubectl("patch", "-n=metallb-system", "ipaddresspool/keeladm", "--type=merge", `--patch=${edit}`);
  expect((await runs.plan(wanted)).reasons).toContain("someone has edited IPAddressPool metallb-system/keeladm");
  await runs.apply(wanted);
  expect(await pool()).toEqual(["192.0.2.200/32"]);

  expect(await runs.plan([])).toMatchObject({
    actions: [{ subject: "metallb-addresses" }, { subject: "metallb" }],
    destroysData: true,
  });
  await runs.apply([]);
  expect(await api.kubectl("get", "crds", "-o=name")).toBe("");
});

describe.skipIf(!charts)("with the makers' own charts in WORKLOAD_CHARTS, on a real API server", () => {
  const all = ({ addresses = ["192.0.2.200-192.0.2.220"], values = {} } = {}) =>
    wantedWith({
      loadBalancer: { chart: join(charts, "metallb"), addresses },
      storage: { local: { chart: join(charts, "local-path-provisioner"), path: "/srv/volumes" } },
      metrics: { chart: join(charts, "metrics-server"), values },
    });
  const decoded = ({ data }, key) => Buffer.from(data[key], "base64").toString();

  test("all are installed, though no webhook answers, and then nothing is left to do", async () => {
    await runs.apply(await all());
    expect(await pool()).toEqual(["192.0.2.200-192.0.2.220"]);
    expect(await runs.plan(await all())).toMatchObject({ actions: [], warnings: [] });
  });

  test("a bundle finds every image", async () => {
    const images = [];
    for (const { name, helm } of (await all()).filter((addon) => addon.helm)) {
      const rendered = await renderChart({ kubeconfig: "", signal: never }, name, helm, version);
      images.push(...imagesIn([...parseManifests(rendered, name)]));
    }
    expect(images.sort()).toEqual([
      "docker.io/library/busybox:1.37.0",
      "docker.io/rancher/local-path-provisioner:v0.0.37",
      "quay.io/metallb/controller:v0.16.1",
      "quay.io/metallb/speaker:v0.16.1",
      "registry.k8s.io/metrics-server/metrics-server:v0.8.1",
    ]);
  });

  test("a claim that names no class gets the local one", async () => {
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    const path = "/api/v1/namespaces/default/persistentvolumeclaims";
    const claim = await api.client.send({ method: "POST", path, body: { metadata: { name: "data" }, spec } });
    expect(claim.spec.storageClassName).toBe("local-path");
    expect((await get("local-path-storage", "configmap/local-path-config")).data["config.json"]).toContain(
      "/srv/volumes",
    );
  });

  test("speakers run on a lone control plane, and what MetalLB writes of its own is no drift", async () => {
    const { containers } = (await get("metallb-system", "daemonset/metallb-speaker")).spec.template.spec;
    expect(containers).toMatchObject([{ args: expect.arrayContaining(["--ignore-exclude-lb"]) }]);
    const ca = Buffer.from(api.authority.cert).toString("base64");
    const add = (object, path, value) =>
      api.kubectl(
        "patch",
        "-n=metallb-system",
        object,
        "--type=json",
        "-p",
        JSON.stringify([{ op: "add", path, value }]),
      );
    await add("secret/metallb-webhook-cert", "/data", { "ca.crt": ca });
    await add("validatingwebhookconfiguration/metallb-webhook-configuration", "/webhooks/1/clientConfig/caBundle", ca);
    await add("crd/bgppeers.metallb.io", "/spec/conversion/webhook/clientConfig/caBundle", ca);
    expect((await runs.plan(await all())).actions).toEqual([]);
  });

  test("the API server takes metrics from the holder of the chart's key, and from nobody else", async () => {
    const secret = await get("kube-system", "secret/metrics-server");
    const server = createServer(
      api.authority.issue("other", "/CN=other", ["metrics-server.kube-system.svc"]),
      (_, response) => response.setHeader("connection", "close").end('{"from":"the stand-in"}'),
    );
    // It dials the Service's own address, which is on loopback here. The endpoint only has to be listed.
    await once(server.listen(443, (await get("kube-system", "service/metrics-server")).spec.clusterIP), "listening");
    onTestFinished(() => void server.close());
    const body = {
      metadata: { name: "metrics-server", labels: { "kubernetes.io/service-name": "metrics-server" } },
      addressType: "IPv4",
      endpoints: [{ addresses: ["192.0.2.1"], conditions: { ready: true } }],
      ports: [{ name: "https", port: 10250 }],
    };
    await api.client.send({
      method: "POST",
      path: "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices",
      body,
    });
    const ask = () => api.client.send({ path: "/apis/metrics.k8s.io/v1beta1/nodes" }).then(JSON.stringify, String);
    await expect.poll(ask, { timeout: 45_000 }).toContain("x509");
    server.setSecureContext({ cert: decoded(secret, "tls.crt"), key: decoded(secret, "tls.key") });
    await expect.poll(ask, { timeout: 45_000 }).toContain("the stand-in");
  });

  test("an upgrade keeps that key, and new addresses change only the pool", async () => {
    const before = await get("kube-system", "secret/metrics-server");
    const wanted = await all({ addresses: ["192.0.2.224/28"], values: { replicas: 2 } });
    expect(await runs.plan(wanted)).toMatchObject({
      actions: [{ summary: "metallb-addresses has changed; from 192.0.2.224/28" }, { subject: "metrics-server" }],
      destroysData: false,
    });
    await runs.apply(wanted);
    expect((await get("kube-system", "secret/metrics-server")).data).toEqual(before.data);
    expect(await pool()).toEqual(["192.0.2.224/28"]);
  });

  test("pruning names what it destroys, and leaves the claim", async () => {
    const { reasons, destroysData } = await runs.plan([]);
    expect([destroysData, reasons]).toEqual([true, expect.stringContaining("ipaddresspools.metallb.io")]);
    await runs.apply([]);
    expect(await api.kubectl("get", "deployments,daemonsets,storageclasses,crds,pvc", "-A", "-o=name")).toBe(
      "persistentvolumeclaim/data",
    );
  });
});
