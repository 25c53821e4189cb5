import { expect, test } from "vitest";
import { expose } from "../../src/operations/expose.ts";
import { exposureObjects } from "../../src/resources/exposure/routes/objects.ts";
import { gatewayApi, istio } from "./model.ts";

test("with no proxy there is no filter, and the gateway has Istio's usual label", () => {
  expect(exposureObjects(istio({ hosts: ["A.Example", "a.example"] }))).toMatchObject([
    { kind: "DestinationRule" },
    { kind: "Gateway", spec: { selector: { istio: "ingressgateway" }, servers: [{ hosts: ["a.example"] }] } },
    { kind: "VirtualService" },
  ]);
});

test.each([
  ["10.0.0.1", "10.0.0.1", 32],
  ["2001:DB8:0::1", "2001:db8::1", 128],
  ["::ffff:10.0.0.1", "::ffff:a00:1", 128],
])("the filter for %s matches %s/%i", (proxyClusterIP, address, length) => {
  const [{ metadata, spec }] = exposureObjects(istio({ proxyClusterIP }));
  expect(metadata).toMatchObject({ name: "a", namespace: "istio-ingress" });
  expect(spec.configPatches[0].patch.value.filter_chain_match.prefix_ranges).toEqual([
    { address_prefix: address, prefix_len: length },
  ]);
});

test("a namespace's filter leaves the listener its name", () => {
  const [{ metadata }] = exposureObjects(istio({ namespace: "proxy-protocol", proxyClusterIP: "10.0.0.1" }));
  expect(metadata.name).toBe("proxy-protocol.api");
});

test.each([
  ["edge/main/tls", { namespace: "edge", name: "main", sectionName: "tls" }],
  ["a/main", { name: "main" }],
])("the route on %s", (gateway, parent) => {
  expect(exposureObjects(gatewayApi({ gateway }))).toStrictEqual([
    {
      apiVersion: "gateway.networking.k8s.io/v1",
      kind: "TLSRoute",
      metadata: { name: "api", namespace: "a", annotations: { "keeladm/exposes": "a/api" } },
      spec: { parentRefs: [parent], hostnames: ["a.example"], rules: [{ backendRefs: [{ name: "api", port: 443 }] }] },
    },
  ]);
});

test("a caller's change to one object reaches no other", () => {
  const [rule, gateway] = exposureObjects(istio());
  rule.metadata.labels.app = "mine";
  rule.spec.trafficPolicy.tls.mode = "SIMPLE";
  expect(gateway.metadata.labels.app).toBe("kubernetes");
  expect(exposureObjects(istio())[0].spec.trafficPolicy.tls.mode).toBe("DISABLE");
});

test.each([
  [istio({ hosts: [] }), "name at least one host"],
  [istio({ hosts: "a.example" }), "hosts: "],
  [istio({ hosts: Array.from({ length: 1025 }, (_, index) => `h${index}.example`) }), "at most 1,024"],
  ...["10.0.0.1", "010.0.1", "::1", "[::1]"].map((host) => [istio({ hosts: [host] }), "is an address"]),
  ...["", "*", "a.*.example", "a.example.", "a.example:443", "https://a.example", "ns/a.example", "é.example"].map(
    (host) => [gatewayApi({ hosts: [host] }), "is not a host name"],
  ),
  ...["10.0.0.1/32", "", "a.example", "010.0.0.1", "fe80::1%eth0"].map((proxyClusterIP) => [
    istio({ proxyClusterIP }),
    "is not an IP address",
  ]),
  ...["main", "edge/", "/main", "edge/main/", "a/b/c/d"].map((gateway) => [gatewayApi({ gateway }), "not a Gateway"]),
  [istio({ service: "../secrets" }), "is not a Service's name"],
  [istio({ namespace: "a.b" }), "is not a namespace's name"],
  [istio({ gatewayLabels: {} }), "every workload"],
  [istio({ gatewayLabels: { "a b": "c" } }), "is not a label key"],
  [istio({ gatewayLabels: { a: "*" } }), "is not a label value"],
  [istio({ namespaceUID: "" }), "is not a UID"],
  [istio({ proxyListener: true }), "need a proxy cluster IP"],
  [istio({ proxyClusterIp: "10.0.0.1" }), "proxyClusterIp"],
  [istio({ proxyClusterIP: "10.0.0.1", proxyFilterName: "proxy-protocol" }), "the PROXY listener needs"],
  [istio({ via: "nginx" }), "via: must be istio or gateway-api"],
])("bad input is refused (%#)", (exposure, message) => {
  expect(() => exposureObjects(exposure)).toThrow(
    expect.objectContaining({ name: "UsageError", message: expect.stringContaining(message) }),
  );
});

test("bad input is refused before a cluster is looked for", async () => {
  const options = { kubeconfig: "absent" };
  await expect(expose(istio({ hosts: [] }), options)).rejects.toThrow("name at least one host");
  await expect(expose(istio(), { ...options, timeoutSeconds: NaN })).rejects.toThrow("timeoutSeconds");
});
