import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { group, rbac } from "../../src/clients/kube/rbac.ts";
import { expose } from "../../src/operations/expose.ts";
import { exposeApi } from "../../src/resources/exposure/changes.ts";
import { backendOf } from "../../src/resources/exposure/edge.ts";
import { checkExposure } from "../../src/resources/exposure/routes/check.ts";
import { deploy } from "../../src/resources/exposure/routes/deploy.ts";
import { destroy } from "../../src/resources/exposure/routes/destroy.ts";
import { readInventory } from "../../src/state/inventory.ts";
import { allFinished } from "../../src/wait.ts";
import { gateway, gatewayApi, istio, passthrough } from "../expose/model.ts";
import { runningCluster } from "../model/runs.ts";
import { startBareApi } from "./support/bare-api.ts";
import { whyNoCrds } from "./support/crds.ts";
import { never } from "./support/machine.ts";

const crdsMissing = whyNoCrds();

let edge;
const tenants = ["a", "b", "c"];
const run = { signal: never, report: () => {}, seconds: 10 };
const collections = [
  ...["v1alpha3/envoyfilters", "v1/destinationrules", "v1/gateways", "v1/virtualservices"].map(
    (rest) => `/apis/networking.istio.io/${rest}`,
  ),
  "/apis/gateway.networking.k8s.io/v1/tlsroutes",
  "/api/v1/services",
  "/api/v1/serviceaccounts",
  "/apis/discovery.k8s.io/v1/endpointslices",
  "/apis/rbac.authorization.k8s.io/v1/roles",
  "/apis/rbac.authorization.k8s.io/v1/rolebindings",
];

/** The paths of all that has been written. */
async function written() {
  const below = async (path) => {
    const { items } = await edge.client.list(path, ({ metadata }) => metadata);
    return items
      .filter(({ namespace }) => [...tenants, "istio-ingress"].includes(namespace))
      .map(({ namespace, name }) => path.replace(/\w+$/, `namespaces/${namespace}/$&/${name}`));
  };
  return (await Promise.all(collections.map(below))).flat();
}
/** Whose objects there are. A filter has the name of its tenant's namespace. */
const owners = async () => [
  ...new Set((await written()).map((path) => /namespaces\/(?:istio-ingress\/\w+\/)?([^/]+)/.exec(path)[1])),
];

beforeAll(async () => {
  if (crdsMissing) return;
  edge = await startBareApi({ crds: ["istio.yaml", "gateway-api.yaml"] });
  for (const name of [...tenants, "istio-ingress", "edge"])
    await edge.client.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
  await edge.client.apply(gateway("edge/main", [passthrough("tls")]));
});
afterAll(() => edge?.stop());
beforeEach(async ({ skip }) => {
  skip(crdsMissing !== undefined, crdsMissing);
  for (const path of await written()) await edge.client.delete(path);
});

/** A client that calls `before` ahead of each write that is no rehearsal. */
function intercepted(before) {
  const { client } = edge;
  return {
    get: (...args) => client.get(...args),
    list: (...args) => client.list(...args),
    send: async (request) => {
      if (request.method && !JSON.stringify(request).match(/dryRun(=|":\[")All/)) await before(request);
      return client.send(request);
    },
  };
}

/** Each has seen the names free before any of them writes. Returns the namespaces of those that succeed. */
async function race(exposures) {
  let arrived = 0;
  let open;
  const gate = new Promise((resolve) => (open = resolve));
  const client = intercepted(() => (++arrived === exposures.length ? open() : gate));
  const results = await Promise.allSettled(exposures.map((each) => deploy(client, checkExposure(each), run)));
  for (const { reason } of results.filter(({ status }) => status === "rejected"))
    expect(reason).toMatchObject({ exitStatus: 4, message: expect.stringContaining("already") });
  return exposures.filter((_, index) => results[index].status === "fulfilled").map(({ namespace }) => namespace);
}

const brief = { ...run, reservationSeconds: 1 };
/** From its second write on, nothing of this run reaches the cluster. */
async function killAfterFirstWrite(exposure) {
  let writes = 0;
  const dying = intercepted(() => (++writes > 1 ? Promise.reject(new Error("killed")) : undefined));
  await expect(deploy(dying, checkExposure(exposure), brief)).rejects.toThrow(/killed|lapsed/);
  expect(await owners()).toEqual([exposure.namespace]);
}

describe.each([
  ["Istio", istio],
  ["Gateway API", gatewayApi],
])("with %s", (_name, way) => {
  const wanting = (namespace, ...hosts) => way({ namespace, hosts });

  test("one of three runs gets a name, and the others leave nothing", async () => {
    const winners = await race([wanting("a", "x.example"), wanting("b", "x.example"), wanting("c", "*.example")]);
    expect([winners.length, await owners()]).toEqual([1, winners]);
    expect((await written()).join()).not.toContain("reservation");
  });

  test("runs for different names all succeed", async () => {
    expect(await race(tenants.map((name) => wanting(name, `${name}.example`)))).toEqual(tenants);
  });

  test("one of two routes moves to a new name, and the other keeps its old one", async () => {
    await race([wanting("a", "a.example"), wanting("b", "b.example")]);
    const winners = await race([wanting("a", "x.example"), wanting("b", "x.example")]);
    expect(winners).toHaveLength(1);
    const loser = winners[0] === "a" ? "b" : "a";
    const { objects } = await deploy(edge.client, checkExposure(wanting(loser, `${loser}.example`)), run);
    expect(objects.filter(({ change }) => change !== "unchanged")).toEqual([]);
  });

  test("the reservation of a killed run gives way", async () => {
    await killAfterFirstWrite(wanting("a", "x.example"));
    await deploy(edge.client, checkExposure(wanting("b", "x.example")), run);
    expect(await owners()).toEqual(["b"]);
  });

  test("the reservation of a killed run goes with unexpose", async () => {
    await killAfterFirstWrite(wanting("a", "x.example"));
    await destroy(edge.client, { namespace: "a", service: "api" }, run);
    expect(await written()).toEqual([]);
  });

  test("a run that stalls until its reservation has lapsed writes nothing more", async () => {
    let wake;
    const stall = new Promise((resolve) => (wake = resolve));
    let claimed = false;
    const stalling = intercepted(() => (claimed ? stall : void (claimed = true)));
    const list = async (...args) => {
      const seen = await edge.client.list(...args);
      // It has seen that the name is free, and acts on that only later.
      if (claimed && /virtualservices|httproutes/.test(args[0])) await stall;
      return seen;
    };
    const stalled = deploy({ ...stalling, list }, checkExposure(wanting("a", "x.example")), brief).catch((e) => e);
    await expect.poll(owners, { interval: 50, timeout: 10_000 }).toEqual(["a"]);
    await deploy(edge.client, checkExposure(wanting("b", "x.example")), run).finally(wake);
    expect([(await stalled).message, await owners()]).toEqual([expect.stringContaining("lapsed"), ["b"]]);
  });
});

test("a slow run renews its reservation, and another waits for it", async () => {
  let wake;
  const stall = new Promise((resolve) => (wake = resolve));
  const slow = intercepted(({ body }) => (body?.kind === "Gateway" ? stall : undefined));
  const first = deploy(slow, checkExposure(istio()), { ...run, reservationSeconds: 10 });
  const reservations = () =>
    edge.client.list(collections[1], ({ metadata }) => metadata.annotations, { labelSelector: "keeladm/reservation" });
  await expect.poll(async () => (await reservations()).items[0], { interval: 100 }).toHaveProperty("keeladm/renewed");
  const second = deploy(edge.client, checkExposure(istio({ namespace: "b" })), { ...run, report: wake });
  await expect(second).rejects.toThrow("Gateway a/api already holds a.example");
  await first;
  expect(await owners()).toEqual(["a"]);
});

test("a killed run's reservation does not block a tenant who may not delete it", async () => {
  await killAfterFirstWrite(istio());
  const rules = (...verbs) => [{ apiGroups: ["networking.istio.io"], resources: ["*"], verbs }];
  const tenant = [group("tenant")];
  const reading = rbac({ name: "reader" }, rules("list"), tenant);
  const writing = rbac({ name: "writer", namespace: "b" }, rules("create", "update", "delete"), tenant);
  for (const each of [...reading, ...writing]) await edge.client.apply(each);
  const mayWrite = ["auth", "can-i", "delete", "destinationrules", "-n", "b", "--as=b", "--as-group=tenant"];
  await expect.poll(async () => (await edge.tryKubectl(...mayWrite)).status).toBe(0);
  const { objects } = await expose(istio({ namespace: "b" }), { kubeconfig: edge.login("b", "tenant") });
  expect(objects.map(({ change }) => change)).toEqual(["created", "created", "created"]);
});

test("one of two runs gets a proxy cluster IP", async () => {
  const wanting = (namespace) => istio({ namespace, hosts: [`${namespace}.example`], proxyClusterIP: "10.0.0.1" });
  const winners = await race([wanting("a"), wanting("b")]);
  expect([winners.length, await owners()]).toEqual([1, winners]);
});

describe("of two clusters with api.expose", () => {
  /** Returns what it has on record afterwards. Its own API is this server too, in a namespace of its own. */
  async function exposeCluster(uid, place) {
    const moved = (path) => path.replace("kube-system", uid).replace("keeladm-exposure", "record");
    const own = {
      apply: ({ metadata, ...rest }) =>
        edge.client.apply({ ...rest, metadata: { ...metadata, namespace: uid, name: "record" } }),
      delete: (path) => edge.client.delete(moved(path)),
      list: (path, ...rest) => edge.client.list(moved(path), ...rest),
    };
    await own.delete("/api/v1/namespaces/kube-system/configmaps/record");
    const base = (await runningCluster(1, 0)).observe();
    const settings = { via: "istio", service: "api", gatewayLabels: {}, kubeconfig: edge.kubeconfig, ...place };
    const input = {
      place: settings,
      directory: "/",
      server: edge.server,
      backend: backendOf({ ...base, uid }, settings),
    };
    const context = { signal: never, emit() {}, controlPlane: { api: async () => own } };
    const error = await exposeApi(undefined, input, {})
      .execute(context)
      .catch((cause) => cause);
    return { uid, status: error ? (error.exitStatus ?? error) : 0, record: (await readInventory(own)).exposure };
  }

  async function winnerOf(first, second) {
    const results = await allFinished([await exposeCluster("a", first), await exposeCluster("b", second)]);
    const [winner, loser] = results.toSorted((one, other) => one.status - other.status);
    expect([winner, loser]).toMatchObject([
      { status: 0, record: { accepted: true } },
      { status: 4, record: undefined },
    ]);
    return winner.uid;
  }

  test("one gets a host, and the other leaves no Service and no record", async () => {
    const winner = await winnerOf({ namespace: "a", hosts: ["x.example"] }, { namespace: "b", hosts: ["x.example"] });
    expect(await owners()).toEqual([winner]);
  });

  test("one gets a Service, with its own host", async () => {
    const winner = await winnerOf({ namespace: "c", hosts: ["a.example"] }, { namespace: "c", hosts: ["b.example"] });
    const objects = await Promise.all((await written()).map((path) => edge.client.get(path)));
    const uids = objects.flatMap(({ metadata }) => metadata.annotations["keeladm/cluster-uid"] ?? []);
    expect(new Set(uids)).toEqual(new Set([winner]));
    expect(objects.flatMap(({ spec }) => spec?.hosts ?? [])).toEqual([`${winner}.example`]);
  });
});
