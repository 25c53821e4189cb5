import { describe, expect, test } from "vitest";
import { kinds } from "../../src/resources/exposure/routes/kinds.ts";
import { clusterWith, gateway, gatewayApi, istio, istioObject, passthrough } from "./model.ts";

const first = istio({ proxyClusterIP: "10.0.0.1" });
const second = istio({ service: "other", hosts: ["b.example"], proxyClusterIP: "10.0.0.2" });
const filters = (changes) => changes.filter((change) => change.includes("EnvoyFilter"));

function exposed(...exposures) {
  const cluster = clusterWith(gateway("edge/main", [passthrough("tls")]));
  for (const exposure of exposures) cluster.expose(exposure);
  return cluster;
}

describe("a change", () => {
  test("of the proxy or the gateway leaves no old filter", () => {
    const cluster = exposed(first);
    expect(cluster.expose({ ...first, gatewayNamespace: "new" })).toEqual([
      "created EnvoyFilter new/a",
      "deleted EnvoyFilter istio-ingress/a",
    ]);
    expect(cluster.expose(istio())).toEqual(["deleted EnvoyFilter new/a"]);
  });

  test("of the way writes the new route before the old one goes", () => {
    expect(exposed(istio()).expose(gatewayApi())).toEqual([
      "created TLSRoute a/api",
      ...["DestinationRule", "Gateway", "VirtualService"].map((kind) => `deleted ${kind} a/api`),
    ]);
  });

  test("by hand is undone, and others' annotations and finalizers stay", () => {
    const cluster = exposed(first);
    const { metadata, spec } = cluster.find("Gateway a/api");
    Object.assign(metadata, { finalizers: ["x/y"], annotations: { ...metadata.annotations, note: "n" } });
    spec.servers.push({ hosts: ["extra.example"] });
    expect(cluster.expose(first)).toEqual(["updated Gateway a/api"]);
    expect(cluster.find("Gateway a/api")).toMatchObject({ metadata, spec: { servers: [{ hosts: ["a.example"] }] } });
  });

  test("is not seen where a Go client left out zero values", () => {
    const cluster = exposed(first);
    for (const object of cluster.objects()) {
      const zero = /"mode":"(PASSTHROUGH|DISABLE)"|"minHealthPercent":0|"context":"ANY",/g;
      cluster.put(JSON.parse(JSON.stringify(object).replace(zero, "")));
    }
    expect(cluster.find("DestinationRule a/api").spec.trafficPolicy.outlierDetection).toEqual({});
    expect(cluster.expose(first)).toEqual([]);
  });
});

describe("two API servers in one namespace", () => {
  test("each keep a filter of their own", () => {
    const cluster = exposed(first);
    expect(filters(cluster.expose(second))).toEqual(["created EnvoyFilter istio-ingress/a.other"]);
    expect(filters(cluster.unexpose(first))).toEqual(["deleted EnvoyFilter istio-ingress/a"]);
    expect(cluster.expose(second)).toEqual([]);
  });

  test("cannot ask for one name, or one address", () => {
    expect(() => exposed(first, { ...second, proxyFilterName: "a" })).toThrow("did not write it for this API server");
    expect(() => exposed(first, { ...second, proxyClusterIP: "10.0.0.1" })).toThrow("already has the proxy cluster IP");
  });
});

describe("the PROXY listener", () => {
  const listening = { ...first, proxyListener: true };

  test("stays until its last filter goes", () => {
    const cluster = exposed(listening, second);
    expect(filters(cluster.unexpose(first))).toEqual(["deleted EnvoyFilter istio-ingress/a"]);
    expect(cluster.expose({ ...second, proxyClusterIP: undefined })).toEqual([
      "deleted EnvoyFilter istio-ingress/proxy-protocol",
      "deleted Gateway istio-ingress/proxy-protocol",
      "deleted VirtualService istio-ingress/proxy-protocol-blackhole",
      "deleted EnvoyFilter istio-ingress/a.other",
    ]);
  });

  test("stays for a filter of someone else's, whatever that holds", () => {
    const cluster = exposed(listening);
    const patch = { value: { filter_chain_match: { prefix_ranges: [null, 7] } } };
    const configPatches = [{ applyTo: "FILTER_CHAIN", match: { listener: { portNumber: 8443 } }, patch }];
    cluster.put(istioObject("EnvoyFilter", "istio-ingress/theirs", { configPatches }));
    expect(cluster.expose({ ...listening, proxyClusterIP: "::1" })).toEqual(["updated EnvoyFilter istio-ingress/a"]);
    expect(filters(cluster.unexpose(first))).toEqual(["deleted EnvoyFilter istio-ingress/a"]);
  });

  test("moves to other pods only when nobody else uses it", () => {
    const moved = { ...listening, gatewayLabels: { istio: "other" } };
    expect(exposed(listening).expose(moved)).toContain("updated Gateway istio-ingress/proxy-protocol");
    expect(() => exposed(listening, second, moved)).toThrow("has other labels");
  });
});

describe("other people's objects", () => {
  test.each([
    ["Gateway", "a/api"],
    ["EnvoyFilter", "istio-ingress/a"],
    ["EnvoyFilter", "istio-ingress/proxy-protocol"],
  ])("such as %s %s are neither taken over nor deleted", (kind, path) => {
    const cluster = clusterWith(istioObject(kind, path));
    expect(() => cluster.expose({ ...first, proxyListener: true })).toThrow(`${kind} ${path} exists`);
    expect(cluster.unexpose(first)).toEqual([]);
  });

  test("include a copy of keeladm's", () => {
    const cluster = exposed(first);
    const rule = cluster.find("DestinationRule a/api");
    cluster.put({ ...rule, metadata: { ...rule.metadata, name: "copy" } });
    cluster.unexpose(first);
    expect(cluster.find("DestinationRule a/copy")).toBeDefined();
  });
});

describe("a host", () => {
  const theirs = (host, number = 443, selector = { istio: "ingressgateway" }) =>
    istioObject("Gateway", "web/theirs", { selector, servers: [{ hosts: [host], port: { number } }] });

  test.each(["a.example", "A.example", "*.example", "web/a.example"])("is refused beside %s", (host) => {
    expect(() => clusterWith(theirs(host)).expose(first)).toThrow("Gateway web/theirs already holds");
  });

  test.each([theirs("*"), theirs("*.a.example"), theirs("a.example", 80), theirs("a.example", 443, { istio: "b" })])(
    "is free beside a default, another name, another port or another gateway (%#)",
    (other) => {
      expect(clusterWith(other).expose(istio())).toHaveLength(3);
    },
  );

  test("is refused when a route behind a default holds it, and not when one in the mesh does", () => {
    const route = (gateways) => istioObject("VirtualService", "web/site", { hosts: ["a.example"], gateways });
    expect(() => clusterWith(theirs("*"), route(["theirs"])).expose(first)).toThrow("VirtualService web/site");
    expect(clusterWith(theirs("*"), route(["mesh"])).expose(istio())).toHaveLength(3);
  });

  test("is refused to the second of two namespaces whose wildcards overlap", () => {
    const wide = istio({ hosts: ["*.example"] });
    const cluster = exposed(wide);
    expect(() => cluster.expose(istio({ namespace: "b", hosts: ["*.b.example"] }))).toThrow("which overlaps");
    cluster.put(theirs("late.example"));
    expect(cluster.expose(wide)).toEqual([]);
  });
});

test("a kind that is not installed, or an object on its way out, stops the run", () => {
  const cluster = exposed(first);
  cluster.find("Gateway a/api").metadata.deletionTimestamp = "2026-01-01T00:00:00Z";
  expect(() => cluster.expose(first)).toThrow("Gateway a/api is being deleted");
  cluster.served.delete(kinds.virtualService);
  expect(() => cluster.expose(first)).toThrow("does not serve VirtualService");
});
