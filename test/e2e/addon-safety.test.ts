import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { digestOf } from "../../src/clients/host/files.ts";
import { pathOf } from "../../src/clients/kube/objects.ts";
import { nameOf } from "../../src/resources/addons/objects.ts";
import { addonRuns } from "./support/addon-runs.ts";
import { startBareApi } from "./support/bare-api.ts";
import { useHelm } from "./support/charts.ts";
import { start, succeeding } from "./support/cli.ts";
import { condaProgram } from "./support/conda.ts";
import { scratchFolder } from "./support/machine.ts";

let api, runs;
let count = 0;
/** A namespace for each test. No controller runs, so one that is deleted stays, as Terminating. */
let here;

beforeAll(async () => {
  await useHelm();
  // No controller would take that plugin's finalizer off a claim again.
  const flags = ["--disable-admission-plugins=StorageObjectInUseProtection"];
  api = await startBareApi({ names: ["kubernetes"], flags });
  const { cert, key } = api.authority.issue("helm", "/O=system:masters/CN=helm");
  runs = await addonRuns({ ...api, helmCredentials: { ca: api.authority.cert, cert, key } });
});
afterAll(() => api?.stop());

beforeEach(async () => {
  here = `test-${++count}`;
  await api.client.apply(namespace(here));
  await api.client.delete("/api/v1/namespaces/kube-system/configmaps?labelSelector=keeladm/record");
});

const object = (apiVersion, kind, name, rest = {}, metadata = { namespace: here }) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  ...rest,
});
const namespace = (name) => object("v1", "Namespace", name, {}, {});
const configMap = (name, data = {}, ...metadata) => object("v1", "ConfigMap", name, { data }, ...metadata);
const secret = (name, key) => object("v1", "Secret", name, { data: { key: btoa(key) } });
const claimSpec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
const claim = (name, metadata) => object("v1", "PersistentVolumeClaim", name, { spec: claimSpec }, metadata);
const definition = (group) => {
  const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
  const spec = { group, scope: "Namespaced", names: { kind: "Herd", plural: "herds" }, versions };
  return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", `herds.${group}`, { spec }, {});
};
const manifests = (name, ...objects) => ({ name, objects, digest: digestOf(objects) });

const read = (manifest) => api.client.get(pathOf(manifest));
const stays = async (manifest) => {
  const found = await read(manifest);
  return found !== undefined && found.metadata.deletionTimestamp === undefined;
};
const makeByHand = (manifest) =>
  api.client.send({ method: "POST", path: `${dirname(pathOf(manifest))}?fieldManager=someone`, body: manifest });

/** As the first release of keeladm wrote it. */
function storeFirstFormat(record) {
  const text = `${JSON.stringify({ formatVersion: 1, position: 0, digest: "old", objects: [], ...record }, null, 2)}\n`;
  const metadata = { namespace: "kube-system", labels: { "keeladm/record": "addon" } };
  return api.client.apply(configMap(`keeladm-addon-${record.name}`, { "record.json": text }, metadata));
}

describe("pruning manifests", () => {
  test("names what a Namespace and a definition hold, and counts as destroying data", async () => {
    const [shop, herds] = [namespace("shop"), definition("a.example")];
    await runs.apply([manifests("base", shop, herds, object("a.example/v1", "Herd", "ours"))]);
    await makeByHand(claim("orders", { namespace: "shop" }));
    await makeByHand(object("a.example/v1", "Herd", "theirs"));
    const { reasons, destroysData } = await runs.plan([]);
    expect(reasons).toMatch(/Namespace shop \(.*PersistentVolumeClaim orders/);
    expect(reasons).toMatch(/CustomResourceDefinition herds.a.example \(.*test-\d+\/theirs/);
    expect(destroysData).toBe(true);
    expect(await runs.plan([], { prune: false })).toMatchObject({ actions: [], destroysData: false });
    await runs.apply([]);
    expect([await stays(shop), await stays(herds)]).toEqual([false, false]);
  });

  test("names a claim and a Secret, also one that goes with its owner, and no plain object", async () => {
    const [plain, owner] = [configMap("plain"), configMap("owner")];
    await runs.apply([manifests("base", plain, owner, claim("own"), secret("key", "s3cret"))]);
    const ownedBy = async (parent) => ({
      namespace: here,
      ownerReferences: [{ ...parent, ...parent.metadata, uid: (await read(parent)).metadata.uid }],
    });
    await makeByHand(configMap("middle", {}, await ownedBy(owner)));
    await makeByHand(claim("data-0", await ownedBy(configMap("middle"))));

    const most = await runs.plan([manifests("base", plain)]);
    expect(most.actions.at(-1).destroys.toSorted()).toEqual([
      `PersistentVolumeClaim ${here}/data-0`,
      `PersistentVolumeClaim ${here}/own`,
      `Secret ${here}/key`,
    ]);
    expect(most.reasons).not.toMatch(new RegExp(`s3cret|${btoa("s3cret")}`));
    const harmless = await runs.plan([manifests("base", owner, claim("own"), secret("key", "s3cret"))]);
    expect(harmless).toMatchObject({ reasons: expect.stringContaining("plain"), destroysData: false });
  });

  test("deletes nothing whose data has come since the plan", async () => {
    const owner = configMap("owner");
    await runs.apply([manifests("base", owner)]);
    const { runFirst } = await runs.plan([]);
    const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", ...(await read(owner)).metadata }];
    await makeByHand(claim("late", { namespace: here, ownerReferences }));
    await runFirst();
    expect([await stays(owner), (await runs.plan([])).destroysData]).toEqual([true, true]);
  });

  test("leaves what was there before, and what someone has made anew", async () => {
    const [theirs, remade, ours] = [configMap("theirs", { a: "1" }), configMap("remade"), configMap("ours")];
    await makeByHand(theirs);
    await runs.apply([manifests("base", namespace(here), theirs, remade, ours)]);
    await api.client.delete(pathOf(remade));
    await makeByHand(configMap("remade", { by: "hand" }));
    expect(await runs.plan([])).toMatchObject({
      reasons: expect.stringContaining(`ConfigMap ${here}/theirs stays, since keeladm did not make it`),
      destroysData: false,
    });
    await runs.apply([]);
    expect(await Promise.all([namespace(here), theirs, remade, ours].map(stays))).toEqual([true, true, true, false]);
  });

  test("leaves a Namespace or a definition that the file still needs", async () => {
    const [needed, herds, herd] = [namespace("needed"), definition("b.example"), object("b.example/v1", "Herd", "h")];
    const other = manifests("other", configMap("inside", {}, { namespace: "needed" }), herd);
    await runs.apply([manifests("base", needed, herds), other]);
    await runs.apply([other]);
    expect([await stays(needed), await stays(herds)]).toEqual([true, true]);
  });

  test("knows an object again that has lost a namespace which it never had", async () => {
    await runs.apply([manifests("base", object("v1", "Namespace", "same"))]);
    await runs.apply([manifests("base", namespace("same"))]);
    expect(await stays(namespace("same"))).toBe(true);
  });

  test("works from a record of the first format", async () => {
    const objects = [namespace("default"), namespace("old"), configMap("old", { a: "1" })];
    // Times are in whole seconds, and the record must be younger than the cluster.
    const born = Date.parse((await read(objects[0])).metadata.creationTimestamp);
    await expect.poll(() => Date.now()).toBeGreaterThan(born + 1000);
    await storeFirstFormat({ name: "base", objects: objects.map(nameOf) });
    for (const each of objects) await api.client.apply(each);
    expect((await runs.plan([])).actions).toMatchObject([{ destroys: ["Namespace old"] }]);
    await runs.apply([]);
    expect(await Promise.all(objects.map(stays))).toEqual([true, false, false]);
  });
});

test("manifests that overwrite someone's values must be confirmed, a Secret's as destroying data", async () => {
  await makeByHand(configMap("settings", { a: "1" }));
  await makeByHand(secret("key", "theirs"));
  const planFor = (each) => runs.plan([manifests("base", each)]);
  expect((await planFor(configMap("settings", { b: "2" }))).actions[0].impact).toBeUndefined();
  expect(await planFor(configMap("settings", { a: "2" }))).toMatchObject({
    actions: [{ impact: "restart", reason: expect.stringContaining(`overwrites ConfigMap ${here}/settings`) }],
    destroysData: false,
  });
  expect((await planFor(secret("key", "ours"))).destroysData).toBe(true);
  expect((await read(configMap("settings"))).data).toEqual({ a: "1" });
});

test("pruning the fake-time webhook names what else its namespace holds", async () => {
  await storeFirstFormat({ name: "keeladm-faketime" });
  await api.client.apply(namespace("keeladm-faketime"));
  await makeByHand(claim("stray", { namespace: "keeladm-faketime" }));
  expect(await runs.plan([])).toMatchObject({
    reasons: expect.stringContaining("Namespace keeladm-faketime (with PersistentVolumeClaim stray)"),
    destroysData: true,
  });
});

describe.each(["3.19.0", "4.2.0"])("with Helm %s", (version) => {
  beforeAll(async () => {
    const before = process.env.PATH;
    process.env.PATH = `${dirname(await condaProgram("kubernetes-helm", version, "helm"))}${delimiter}${before}`;
    return () => void (process.env.PATH = before);
  });

  function chart(...objects) {
    const folder = scratchFolder();
    mkdirSync(join(folder, "templates"));
    writeFileSync(join(folder, "Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}");
    for (const [index, each] of objects.entries())
      writeFileSync(join(folder, `templates/${index}.yaml`), JSON.stringify(each));
    return {
      name: "app",
      digest: digestOf(objects),
      helm: { chart: folder, namespace: here, values: {}, wait: false },
    };
  }
  const launch = (...args) => start("helm", [`--kubeconfig=${api.kubeconfig}`, `--namespace=${here}`, ...args]);
  const helm = (...args) => succeeding(launch(...args).done);
  const revisions = async () => {
    const pick = ({ metadata: { labels } }) => `${labels.version} ${labels.status}`;
    return (await api.client.list(`/api/v1/namespaces/${here}/secrets`, pick, { labelSelector: "owner=helm" })).items;
  };
  /** No claim is ever bound here, so a Helm that waits for this one stays pending. */
  const unready = () => claim("unready");

  /** Leaves what a Helm leaves that is killed in its last step. */
  async function leavePending(revision) {
    const path = `/api/v1/namespaces/${here}/secrets/sh.helm.release.v1.app.v${revision}`;
    const release = JSON.parse(gunzipSync(Buffer.from(atob((await api.client.get(path)).data.release), "base64")));
    const status = (release.info.status = revision === 1 ? "pending-install" : "pending-upgrade");
    const data = { release: btoa(gzipSync(JSON.stringify(release)).toString("base64")) };
    await api.client.patch(path, { metadata: { labels: { status } }, data });
  }

  test("someone's running upgrade is left alone and reported", async () => {
    await runs.apply([chart(configMap("one"))]);
    const next = [chart(configMap("two"))];
    const [upgrade, removal] = [await runs.plan(next), await runs.plan([])];
    const theirs = launch("upgrade", "app", chart(unready()).helm.chart, "--wait");
    onTestFinished(() => void theirs.child.kill("SIGKILL"));
    await expect.poll(revisions, { interval: 50 }).toContain("2 pending-upgrade");

    const report = /revision 2 of the release test-\d+\/app is pending-upgrade, and keeladm did not start it/;
    await expect(upgrade.runFirst()).rejects.toThrow(report);
    await expect(removal.runFirst()).rejects.toThrow(report);
    for (const wanted of [next, []])
      expect((await runs.plan(wanted)).problems).toEqual([expect.stringMatching(report)]);
    expect(await revisions()).toEqual(["1 deployed", "2 pending-upgrade"]);
  });

  test("keeladm's own leftover is cleared, and what the upgrade then drops is asked about first", async () => {
    await runs.apply([chart(claim("data"))]);
    await leavePending(1);
    await runs.apply([chart(claim("data"), configMap("one"))]);
    await runs.apply([chart(claim("data"), configMap("two"))]);
    await leavePending(2);
    const next = [chart(configMap("three"))];
    await (await runs.plan(next)).runFirst();
    expect([await stays(claim("data")), (await runs.plan(next)).destroysData]).toEqual([true, true]);
    await runs.apply(next);
    expect([await stays(claim("data")), await revisions()]).toEqual([false, ["1 superseded", "2 deployed"]]);
  });

  test("an upgrade and a removal name the data that Helm would delete", async () => {
    const annotations = { "helm.sh/resource-policy": "keep" };
    const kept = claim("kept", { annotations });
    await runs.apply([chart(claim("data", {}), kept, configMap("one"))]);
    const destroys = [`PersistentVolumeClaim ${here}/data`];
    expect(await runs.plan([chart(configMap("one"))], { prune: false })).toMatchObject({
      actions: [{ impact: "remove", destroys }],
      destroysData: true,
    });
    expect(await runs.plan([])).toMatchObject({ actions: [{ destroys }], destroysData: true });
    expect((await runs.plan([chart(claim("data"))])).destroysData).toBe(false);
    expect(await revisions()).toEqual(["1 deployed"]);
  });

  test("an upgrade shows the chart's version before and after", async () => {
    await runs.apply([chart(configMap("one"))]);
    const next = chart(configMap("two"));
    writeFileSync(join(next.helm.chart, "Chart.yaml"), "{apiVersion: v2, name: app, version: 1.1.0}");
    const { actions } = await runs.plan([{ ...next, helm: { ...next.helm, version: "1.1.0" } }]);
    expect(actions).toMatchObject([{ values: [{ path: "version", from: "1.0.0", to: "1.1.0" }] }]);
  });

  test("a removal names an object that is no longer the release's alone", async () => {
    const [moved, remade] = [configMap("moved"), configMap("remade")];
    await runs.apply([chart(moved, remade)]);
    await api.client.delete(pathOf(remade));
    await makeByHand(remade);
    expect((await runs.plan([manifests("base", moved)])).actions.at(-1).destroys).toEqual([
      `ConfigMap ${here}/moved`,
      `ConfigMap ${here}/remade`,
    ]);
  });

  test("an upgrade goes through after a controller has changed a field that the chart sets", async () => {
    await runs.apply([chart(configMap("shared", { a: "1" }))]);
    await api.client.patch(`${pathOf(configMap("shared"))}?fieldManager=operator`, { data: { a: "2" } });
    await runs.apply([chart(configMap("shared", { a: "1", b: "1" }))]);
    expect((await read(configMap("shared"))).data.b).toBe("1");
  });

  test("someone's release is not taken over until it is handed over", async () => {
    const wanted = [chart(configMap("ours"))];
    const early = await runs.plan(wanted);
    await helm("install", "app", chart(configMap("theirs")).helm.chart);
    const report = `the release ${here}/app exists, and keeladm did not install it`;
    await expect(early.runFirst()).rejects.toThrow(report);
    expect((await runs.plan(wanted)).problems).toEqual([expect.stringContaining(report)]);
    await api.kubectl("label", "secrets", `--namespace=${here}`, "--selector=owner=helm,name=app", "keeladm/addon=app");
    await runs.apply(wanted);
    expect(await revisions()).toEqual(["1 superseded", "2 deployed"]);
  });

  test("a release that someone has put in the place of keeladm's is not uninstalled", async () => {
    await runs.apply([chart(configMap("ours"))]);
    await helm("uninstall", "app");
    await helm("install", "app", chart(configMap("theirs")).helm.chart);
    await runs.apply([]);
    expect([await stays(configMap("theirs")), await revisions()]).toEqual([true, ["1 deployed"]]);
  });

  test("a release with a record of the first format is upgraded and removed", async () => {
    await storeFirstFormat({ name: "app", helmNamespace: here });
    await helm("install", "app", chart(secret("key", "old")).helm.chart);
    expect((await runs.plan([])).destroysData).toBe(true);
    await expect(runs.apply([chart(object("v1", "Nonsense", "x"))])).rejects.toThrow("helm upgrade failed");
    await runs.apply([chart(secret("key", "new"))]);
    await runs.apply([]);
    expect([await stays(secret("key", "")), await revisions()]).toEqual([false, []]);
  });
});
