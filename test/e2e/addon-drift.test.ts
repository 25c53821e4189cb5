import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { delimiter, dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { pathOf } from "../../src/clients/kube/objects.ts";
import { installWebhook } from "../../src/faketime/install.ts";
import { deploymentPath } from "../../src/faketime/names.ts";
import { findDrift, repairDrift } from "../../src/resources/addons/drift.ts";
import { installRelease } from "../../src/resources/addons/helm.ts";
import { applyManifests } from "../../src/resources/addons/manifests.ts";
import { nameOf } from "../../src/resources/addons/objects.ts";
import { startBareApi } from "./support/bare-api.ts";
import { useHelm } from "./support/charts.ts";
import { start, succeeding } from "./support/cli.ts";
import { condaProgram } from "./support/conda.ts";
import { never, scratchFolder } from "./support/machine.ts";

let api;
let count = 0;
/** A namespace for each test. */
let here;

beforeAll(async () => {
  await useHelm();
  api = await startBareApi();
});
afterAll(() => api?.stop());

beforeEach(async () => {
  here = `test-${++count}`;
  await api.client.apply(global("v1", "Namespace"));
});

const object = (apiVersion, kind, name, rest = {}) => ({
  apiVersion,
  kind,
  metadata: { name, namespace: here },
  ...rest,
});
const global = (apiVersion, kind, rest = {}, name = here) => ({ apiVersion, kind, metadata: { name }, ...rest });
const configMap = (name, data = { a: "1" }) => object("v1", "ConfigMap", name, { data });
const secret = (rest) => object("v1", "Secret", "login", { stringData: { key: "s3cret" }, ...rest });
const service = (spec) => object("v1", "Service", "web", { spec: { ports: [{ name: "http", port: 80 }], ...spec } });
function deployment(container = {}, pod = {}) {
  const labels = { app: "web" };
  const containers = [{ name: "web", image: "web:1", args: ["--safe"], ...container }];
  const template = { metadata: { labels, creationTimestamp: null }, spec: { containers, ...pod } };
  return object("apps/v1", "Deployment", "web", { spec: { replicas: 2, selector: { matchLabels: labels }, template } });
}
function definition() {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema }];
  const spec = { group: `${here}.example`, scope: "Namespaced", names: { kind: "Herd", plural: "herds" }, versions };
  return global("apiextensions.k8s.io/v1", "CustomResourceDefinition", { spec }, `herds.${here}.example`);
}
const herd = (spec = { size: 1 }) => object(`${here}.example/v1`, "Herd", "ours", { spec });
const webhooks = (kind, clientConfig, rest) =>
  global("admissionregistration.k8s.io/v1", kind, {
    webhooks: [{ name: "a.b.example", admissionReviewVersions: ["v1"], sideEffects: "None", clientConfig, ...rest }],
  });

const read = (manifest) => api.client.get(pathOf(manifest));
const edit = (manifest, patch) => api.client.patch(`${pathOf(manifest)}?fieldManager=someone`, patch);
const kubectl = (...args) => api.kubectl(`--namespace=${here}`, ...args);
const remove = async (manifest) => {
  await api.client.delete(pathOf(manifest));
  await expect.poll(() => read(manifest), { timeout: 20_000 }).toBeUndefined();
};
const linesOf = (drift) =>
  drift.flatMap(({ object: name, deleted, values }) =>
    deleted ? `${name} deleted` : values.map(({ path, from, to }) => `${path}: ${from} → ${to}`),
  );

/** Returns what was found, once the repair is known to have left nothing. */
async function repaired(addon) {
  const drift = await findDrift(api.client, addon);
  expect(drift.flatMap(({ refusal }) => refusal ?? [])).toEqual([]);
  await repairDrift(api.client, drift, never);
  expect(await findDrift(api.client, addon)).toEqual([]);
  return linesOf(drift);
}

async function asManifests(...objects) {
  await applyManifests(api.client, objects, [], never);
  return { name: "app", objects };
}

function chart(objects, crds = []) {
  const folder = scratchFolder();
  writeFileSync(join(folder, "Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}");
  for (const [name, files] of Object.entries({ templates: objects, crds })) {
    mkdirSync(join(folder, name));
    for (const [index, each] of files.entries())
      writeFileSync(join(folder, name, `${index}.yaml`), typeof each === "string" ? each : JSON.stringify(each));
  }
  return { name: "app", helm: { chart: folder, namespace: here, values: {}, wait: false } };
}
async function install(addon) {
  const access = { api: api.client, kubeconfig: readFileSync(api.kubeconfig, "utf8"), environment: {}, signal: never };
  await installRelease(access, addon.name, addon.helm);
  return addon;
}
const asChart = (...objects) => install(chart(objects));
const helm = (...args) =>
  succeeding(start("helm", [`--kubeconfig=${api.kubeconfig}`, `--namespace=${here}`, ...args]).done);

describe.each([
  ["manifests", asManifests],
  ["a chart", asChart],
])("with %s", (_, add) => {
  test("what the server and controllers do is no drift", async () => {
    const resources = { requests: { cpu: 0.5, memory: "1024Mi" }, limits: null };
    const ports = [{ containerPort: 53 }, { containerPort: 53, protocol: "UDP" }];
    const web = deployment(
      { resources, ports, env: [], imagePullPolicy: "" },
      { hostNetwork: false, securityContext: {} },
    );
    const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { a: "b" } }] };
    const role = global("rbac.authorization.k8s.io/v1", "ClusterRole", { aggregationRule, rules: [] });
    const clientConfig = { service: { name: "none", namespace: here }, caBundle: "Cg==" };
    const hook = webhooks("ValidatingWebhookConfiguration", clientConfig, { failurePolicy: "Ignore" });
    const template = { spec: { restartPolicy: "Never", containers: [{ name: "a", image: "a" }] } };
    const job = object("batch/v1", "Job", "once", { spec: { ttlSecondsAfterFinished: 0, template } });
    const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };
    const scaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", {
      spec: { scaleTargetRef, maxReplicas: 9 },
    });
    const [leaving, ignored] = [configMap("leaving"), configMap("ignored")];
    const addon = await add(
      { ...web, status: { replicas: 7 } },
      role,
      hook,
      job,
      scaler,
      secret(),
      service({ clusterIP: "" }),
      leaving,
      ignored,
    );
    expect(await findDrift(api.client, addon)).toEqual([]);

    const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
    await edit(role, { rules });
    await edit(
      hook,
      webhooks(hook.kind, { ...clientConfig, caBundle: btoa(api.authority.cert) }, { failurePolicy: "Fail" }),
    );
    await kubectl("delete", "job/once");
    await kubectl("scale", "deployment/web", "--replicas=5");
    await kubectl("rollout", "restart", "deployment/web");
    await kubectl(
      "patch",
      "deployment/web",
      "--patch",
      JSON.stringify({ spec: { template } }).replace("Never", "Always"),
    );
    await edit(leaving, { metadata: { finalizers: ["a.example/hold"] }, data: { a: "2" } });
    await api.client.delete(pathOf(leaving));
    await edit(ignored, { metadata: { annotations: { "keeladm/drift": "ignore" } }, data: { a: "2" } });
    expect(await findDrift(api.client, addon)).toEqual([]);

    await kubectl("set", "image", "deployment/web", "web=web:2");
    expect(await repaired(addon)).toEqual(["spec.template.spec.containers[web].image: web:2 → web:1"]);
    expect((await read(web)).spec).toMatchObject({
      replicas: 5,
      template: { spec: { containers: [{ name: "a" }, { name: "web" }] } },
    });
  });

  test.each([[["CREATE"]], [["CREATE", "UPDATE"]]])(
    "a webhook that mutates on %j makes no drift",
    async (operations) => {
      const server = createServer(
        api.authority.issue(here, "/CN=webhook", ["127.0.0.1"]),
        async (request, response) => {
          const { request: review, ...envelope } = await json(request);
          const patch = [
            { op: "add", path: "/data/a", value: "mutated" },
            { op: "add", path: "/data/time", value: `${performance.now()}` },
          ];
          const answer = { uid: review.uid, allowed: true, patchType: "JSONPatch", patch: btoa(JSON.stringify(patch)) };
          response.setHeader("content-type", "application/json").end(JSON.stringify({ ...envelope, response: answer }));
        },
      );
      await once(server.listen(0, "127.0.0.1"), "listening");
      const hook = webhooks(
        "MutatingWebhookConfiguration",
        { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(api.authority.cert) },
        {
          rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], operations }],
          namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": here } },
        },
      );
      await api.client.apply(hook);
      onTestFinished(() => api.client.delete(pathOf(hook)).then(() => void server.close()));
      await expect
        .poll(() => kubectl("create", "configmap", "try", "--from-literal=a=1", "--dry-run=server", "-ojson"), {
          timeout: 20_000,
        })
        .toContain("mutated");

      const addon = await add(configMap("settings", { a: "1", b: "1" }));
      expect(await findDrift(api.client, addon)).toEqual([]);
      await edit(configMap("settings"), { data: { b: "2" } });
      expect(await repaired(addon)).toEqual(["data.b: 2 → 1"]);
    },
  );

  test("an idle check asks once for each object, and writes nothing", async () => {
    const resources = { requests: { cpu: 0.5 } };
    const addon = await add(
      deployment({ resources }),
      secret(),
      ...Array.from({ length: 10 }, (_, index) => configMap(`c${index}`)),
    );
    const send = vi.spyOn(api.client, "send");
    onTestFinished(() => send.mockRestore());
    expect(await findDrift(api.client, addon)).toEqual([]);
    expect(send.mock.calls.map(([{ method = "GET" }]) => method)).toEqual(
      Array(12 + 2 + ("helm" in addon)).fill("GET"),
    );
  });

  test("edits and deletions are shown without secrets, and undone", async () => {
    const env = [
      { name: "DB_PASSWORD", value: "hunter2" },
      { name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } },
    ];
    const web = deployment({ env, resources: { limits: { cpu: 0.5 } } }, { automountServiceAccountToken: false });
    const addon = await add(configMap("gone"), configMap("settings"), secret(), service({ type: "ClusterIP" }), web);
    await remove(configMap("gone"));
    await edit(configMap("settings"), { data: { a: null, theirs: "1" } });
    await edit(secret(), { stringData: { key: "other-s3cret" } });
    await edit(service(), { spec: { type: "NodePort", ports: [{ name: "http", port: 81 }] } });
    const changed = {
      args: ["--safe", "--not"],
      resources: { limits: { cpu: 1 } },
      env: env.map(({ name }) => ({ name, value: "hunter3" })),
    };
    await edit(web, { spec: { ...deployment(changed, { automountServiceAccountToken: null }).spec, replicas: 0 } });

    expect(JSON.stringify(await findDrift(api.client, addon))).not.toMatch(
      new RegExp(`s3cret|hunter|${btoa("s3cret")}`),
    );
    const container = "spec.template.spec.containers[web]";
    expect((await repaired(addon)).toSorted()).toEqual([
      `ConfigMap ${here}/gone deleted`,
      "data.a: undefined → 1",
      "data.key: (another value) → (the add-on's value)",
      expect.stringMatching(/^spec.ports\[80\/TCP\]: .*81.* → .*80/),
      "spec.replicas: 0 → 2",
      "spec.template.spec.automountServiceAccountToken: undefined → false",
      `${container}.args: [ --safe --not ] → [ --safe ]`,
      `${container}.env[DB_PASSWORD].value: [removed] → [removed]`,
      `${container}.env[NODE].valueFrom.fieldRef.fieldPath: undefined → spec.nodeName`,
      `${container}.resources.limits.cpu: 1 → 500m`,
      "spec.type: NodePort → ClusterIP",
    ]);
    expect((await read(configMap("settings"))).data).toEqual({ a: "1", theirs: "1" });
    expect((await read(secret())).data.key).toBe(btoa("s3cret"));

    await edit(configMap("settings"), { data: { a: "again" } });
    expect(await repaired(addon)).toEqual(["data.a: again → 1"]);
    await add(configMap("settings", { b: "1" }), service({ ports: [{ name: "http", port: 82 }] }));
    expect((await read(configMap("settings"))).data).toEqual({ b: "1", theirs: "1" });
    expect((await read(service())).spec.ports).toMatchObject([{ port: 82 }]);
  });

  test("an edit that cannot be undone is reported, and holds up no other repair", async () => {
    const addon = await add(configMap("frozen"), secret(), configMap("settings"));
    await edit(configMap("frozen"), { data: { a: "2" }, immutable: true });
    await edit(secret(), { stringData: { key: "other" }, immutable: true });
    await edit(configMap("settings"), { data: { a: "2" } });
    await repairDrift(api.client, await findDrift(api.client, addon), never);
    const refused = { deleted: false, values: [expect.anything()], refusal: expect.stringContaining("immutable") };
    expect(await findDrift(api.client, addon)).toMatchObject([refused, refused]);
    expect((await read(configMap("settings"))).data.a).toBe("1");
  });
});

test("a definition and its objects come back in order, and what an operator fills in stays", async () => {
  const addon = await asManifests(herd({ size: 1, pools: [{ cidr: "a" }] }), definition());
  const pools = [{ cidr: "a", blockSize: 26 }, { cidr: "b" }];
  await edit(herd(), { spec: { size: 2, pools } });
  expect(await repaired(addon)).toEqual(["spec.size: 2 → 1"]);
  expect((await read(herd())).spec.pools).toEqual(pools);
  await remove(definition());
  expect(await findDrift(api.client, { objects: [herd()] })).toMatchObject([
    { deleted: true, refusal: expect.any(String) },
  ]);
  expect(await repaired(addon)).toHaveLength(2);
});

test("a namespace and its objects come back in order", async () => {
  const inside = { ...configMap("inside"), metadata: { name: "inside", namespace: "absent" } };
  expect(await findDrift(api.client, { objects: [inside] })).toMatchObject([
    { refusal: expect.stringContaining("not found") },
  ]);
  expect(await repaired({ objects: [inside, global("v1", "Namespace", {}, "absent")] })).toHaveLength(2);
});

test("an object whose version is no longer served has not been deleted", async () => {
  await asManifests(deployment());
  expect(await findDrift(api.client, { objects: [{ ...deployment(), apiVersion: "apps/v1beta2" }] })).toEqual([]);
});

test("a repair keeps an object's origin, or its lack of one", async () => {
  const objects = ["found", "old", "remade", "deleted"].map((name) => configMap(name, { a: "1", b: "1" }));
  const [found, old, remade, deleted] = objects;
  await applyManifests(api.client, [found, remade, deleted], [found, deleted].map(nameOf), never);
  await api.client.apply(old);
  expect(await findDrift(api.client, { objects })).toEqual([]);
  for (const each of [found, old]) await edit(each, { data: { a: "2" } });
  for (const each of [remade, deleted]) await remove(each);
  await kubectl("create", "configmap", "remade", "--from-literal=theirs=1");
  await repaired({ objects });
  const origins = (await Promise.all(objects.map(read))).map(
    ({ metadata }) => metadata.annotations?.["keeladm/origin"],
  );
  expect(origins).toEqual(["found", undefined, "found", "made"]);
});

test("two add-ons that hold one object do not take turns at it", async () => {
  const addons = [
    await asManifests(configMap("shared", { a: "1", both: "1" })),
    await asManifests(configMap("shared", { b: "1", both: "2" })),
  ];
  expect(await repaired(addons[0])).toEqual(["data.a: undefined → 1"]);
  expect(await findDrift(api.client, addons[1])).toEqual([]);
});

test("the fake-time webhook is uninstalled once a part of it is gone", async () => {
  await installWebhook(api.client, { wait: false }, never);
  expect(await findDrift(api.client, { fakeTime: true })).toEqual([]);
  await api.client.delete(deploymentPath);
  expect(await findDrift(api.client, { fakeTime: true })).toBe("uninstalled");
});

describe.each(["3.19.0", "4.2.0"])("with Helm %s", (version) => {
  beforeAll(async () => {
    const before = process.env.PATH;
    process.env.PATH = `${dirname(await condaProgram("kubernetes-helm", version, "helm"))}${delimiter}${before}`;
    return () => void (process.env.PATH = before);
  });

  test.each([
    ["keeladm", install],
    // With no labels, and by a server-side apply under Helm 4.
    ["the first version", (addon) => helm("install", "app", addon.helm.chart)],
  ])("a release by %s can be upgraded and uninstalled after a repair", async (_, first) => {
    const [gone, edited] = [configMap("gone"), configMap("edited", { a: "1", b: "1" })];
    const addon = chart([gone, edited]);
    await first(addon);
    expect(await findDrift(api.client, addon)).toEqual([]);
    await remove(gone);
    await edit(edited, { metadata: { labels: null, annotations: null }, data: { a: "2", b: "2" } });
    expect(await repaired(addon)).toHaveLength(6);
    await helm("upgrade", "app", chart([configMap("gone", { a: "3" }), configMap("edited", { a: "3" })]).helm.chart);
    expect([(await read(gone)).data, (await read(edited)).data]).toEqual([{ a: "3" }, { a: "3" }]);
    await helm("uninstall", "app");
    expect([await read(gone), await read(edited), await findDrift(api.client, addon)]).toEqual([
      undefined,
      undefined,
      "uninstalled",
    ]);
  });

  test("a chart is read as Helm reads it, and repaired although it repeats a variable", async () => {
    const env = ["1", "2"].map((value) => ({ name: "A", value }));
    const web = deployment(
      { env, unknown: 1 },
      { volumes: [{ name: "v", secret: { secretName: "s", defaultMode: 256 } }] },
    );
    const addon = await asChart(`# YAML\n${JSON.stringify(web).replace(":256", ": 0400")}`);
    expect(await findDrift(api.client, addon)).toEqual([]);
    await kubectl("set", "image", "deployment/web", "web=web:2");
    expect(await repaired(addon)).toHaveLength(1);
    await remove(web);
    expect(await repaired(addon)).toHaveLength(1);
    expect((await read(web)).spec.template.spec.volumes[0].secret.defaultMode).toBe(256);
  });

  test("a definition of the crds folder comes back with the release's objects", async () => {
    const addon = await install(chart([herd()], [definition()]));
    await remove(definition());
    expect(await repaired(addon)).toEqual([
      `CustomResourceDefinition herds.${here}.example deleted`,
      `Herd ${here}/ours deleted`,
    ]);
  });

  test("an upgrade or a rollback by hand is told, and a pending or foreign release is left alone", async () => {
    const addon = await asChart(configMap("one"));
    await helm("upgrade", "app", addon.helm.chart);
    expect(await findDrift(api.client, addon)).toBe("changed-by-hand");
    await install(addon);
    expect(await findDrift(api.client, addon)).toEqual([]);
    await helm("rollback", "app", "1");
    expect(await findDrift(api.client, addon)).toBe("changed-by-hand");
    await kubectl("label", "--overwrite", "secret/sh.helm.release.v1.app.v4", "status=pending-rollback");
    expect(await findDrift(api.client, addon)).toEqual([]);

    await helm("uninstall", "app");
    await helm("install", "app", addon.helm.chart);
    await remove(configMap("one"));
    expect(await findDrift(api.client, addon, { labelled: true })).toEqual([]);
  });
});
