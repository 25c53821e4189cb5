import { describe, expect, test } from "vitest";
import { backendChanges, backendObjects } from "../../src/resources/exposure/backend.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { plan, runningCluster } from "../model/runs.ts";
import { smallest } from "../spec/files.ts";

const expose = {
  via: "gateway-api",
  gateway: "edge/main",
  hosts: ["*.b.example", "A.example"],
  kubeconfig: "./edge",
  namespace: "prod",
};
const apiOf = (api) => parseCluster(`${smallest}  api: ${JSON.stringify(api)}`).api;

describe("api.expose", () => {
  test("puts its names in the certificates, and the first without a wildcard in kubeconfigs", () => {
    expect(apiOf({ expose })).toMatchObject({
      endpoint: { host: "a.example", port: 443 },
      extraSANs: ["*.b.example", "a.example"],
    });
    expect(apiOf({ expose, endpoint: "a.example:8443" }).endpoint.port).toBe(8443);
  });

  test.each([
    [{ hosts: ["192.0.2.1"] }, "SNI carries only names"],
    [{ hosts: ["*.example"] }, "must have no wildcard"],
    [{ gateway: undefined }, "gateway goes with via: gateway-api"],
    [{ gateway: "main" }, "is not a Gateway"],
    [{ via: "istio" }, "gateway goes with via: gateway-api"],
    [{ gatewayLabels: { a: "b" } }, "go with via: istio"],
  ])("with %j is refused", (change, message) => {
    expect(() => apiOf({ expose: { ...expose, ...change } })).toThrow(message);
  });
});

describe("the backend", () => {
  const backend = {
    namespace: "prod",
    service: "api",
    clusterUid: "1",
    family: 4,
    addresses: ["192.0.2.1"],
    keptByAgents: true,
  };
  const kindsIn = (changes) => Object.values(changes).map((objects) => objects.map(({ kind }) => kind));
  const found = backendObjects({ ...backend, addresses: ["192.0.2.2"] });

  test("leaves the addresses to the agents, unless they are a virtual IP's", () => {
    expect(kindsIn(backendChanges(backend, found))).toEqual([[], []]);
    expect(kindsIn(backendChanges({ ...backend, keptByAgents: false }, found))).toEqual([
      ["EndpointSlice"],
      ["ServiceAccount", "Role", "RoleBinding"],
    ]);
  });

  test.each(["2", undefined])("of another cluster is not taken over by the cluster %s", (clusterUid) => {
    expect(() => backendChanges({ ...backend, clusterUid }, found)).toThrow("was not written for this cluster");
  });
});

describe("the plan", () => {
  const link = { server: "https://edge.example/", namespace: "prod", service: "api" };
  const record = { ...link, kubeconfig: "./edge", accepted: true };

  async function planWith(edge, exposure, prune = false) {
    const world = await runningCluster(1, 0);
    const state = world.observe();
    const cluster = { ...state.cluster, api: apiOf({ expose }) };
    const seen = { ...state, cluster, edge, api: { ...state.api, exposure } };
    const { stages, ...rest } = plan(world, { state: seen, prune, extras: { addons: { wanted: [], hasHelm: true } } });
    return { kinds: stages.flat().map(({ kind }) => kind), ...rest };
  }

  test("waits again for a route that a failed run left unaccepted", async () => {
    expect((await planWith({ link, changes: [] }, record)).kinds).toEqual(["link-to-edge"]);
    expect((await planWith({ link, changes: [] }, { ...record, accepted: false })).kinds).toEqual([
      "expose-api",
      "link-to-edge",
    ]);
  });

  test("moves to another place only with --prune, the old route first", async () => {
    const moved = [
      { link, changes: ["writes Service api"] },
      { ...record, namespace: "old" },
    ];
    expect((await planWith(...moved)).problems).toMatchObject([{ unsafe: true }]);
    expect((await planWith(...moved, true)).kinds).toEqual(["withdraw-api", "expose-api", "link-to-edge"]);
  });

  test("passes over an edge that is away", async () => {
    const problem = { message: "no answer" };
    expect(await planWith({ problem, silent: true }, record)).toMatchObject({ problems: [], unreachable: [problem] });
  });
});
