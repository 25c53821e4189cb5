import { describe, expect, test } from "vitest";
import { objectionTo } from "../../src/resources/exposure/routes/gateway-api/acceptance.ts";
import { clusterWith, gateway, gatewayApi, gatewayApiObject, passthrough } from "./model.ts";

const https = { name: "web", port: 443, protocol: "HTTPS" };
const main = { namespace: "edge", name: "main" };

describe("a Gateway", () => {
  function sectionOn(listeners, reference = "edge/main") {
    const cluster = clusterWith(gateway("edge/main", listeners));
    cluster.expose(gatewayApi({ gateway: reference, hosts: ["a.example", "b.example"] }));
    return cluster.find("TLSRoute a/api").spec.parentRefs[0].sectionName;
  }

  test("named with no section gives its one listener that fits", () => {
    const others = [https, passthrough("ends", { tls: { mode: "Terminate" } }), passthrough("x", { hostname: "*.x" })];
    expect(sectionOn([...others, passthrough("tls", { hostname: "*.example" })])).toBe("tls");
  });

  test("with two that fit says what to name", () => {
    const listeners = [passthrough("one"), passthrough("two", { port: 6443 })];
    expect(() => sectionOn(listeners)).toThrow(
      expect.objectContaining({ hint: "Name the gateway as edge/main/one or edge/main/two." }),
    );
    expect(sectionOn(listeners, "edge/main/two")).toBe("two");
  });

  test.each([
    [[https], "edge/main", "has no listener that fits: web does not pass TLS through"],
    [[https, passthrough("tls")], "edge/main/web", "web does not pass TLS through"],
    [[passthrough("tls", { hostname: "a.example" })], "edge/main/tls", "tls takes a.example, and not b.example"],
    [[passthrough("tls")], "edge/main/tsl", "has no listener tsl"],
    [[passthrough("tls")], "edge/mian", "there is no Gateway edge/mian"],
  ])("that cannot carry the route is refused (%#)", (listeners, reference, message) => {
    expect(() => sectionOn(listeners, reference)).toThrow(message);
  });
});

describe("a host", () => {
  const at = (value) => ({ status: { addresses: [{ value }] } });
  const gateways = [
    gateway(
      "edge/main",
      [passthrough("tls"), passthrough("far", { port: 6443 }), passthrough("x", { hostname: "x.example" }), https],
      at("10.0.0.1"),
    ),
    gateway("edge/twin", [passthrough("tls", { hostname: "*.example" })]),
    gateway("edge/apart", [passthrough("tls")], at("10.0.0.2")),
  ];
  const route = (parent, hostnames, { kind = "TLSRoute", ...more } = {}) =>
    gatewayApiObject(kind, "web/theirs", { parentRefs: [{ ...main, ...parent }], hostnames }, more);
  const beside = (other) => clusterWith(...gateways, other).expose(gatewayApi({ gateway: "edge/main/tls" }));
  const shutOut = { parents: [{ parentRef: main, conditions: [{ reason: "NotAllowedByListeners" }] }] };

  test.each([
    route({}, ["a.example"]),
    route({ sectionName: "tls" }, ["*.example"]),
    route({}, ["a.example"], { kind: "HTTPRoute" }),
    route({ name: "twin" }, undefined),
  ])("is refused when a route holds it on that port (%#)", (other) => {
    expect(() => beside(other)).toThrow(`${other.kind} web/theirs already holds`);
  });

  test.each([
    route({}, ["*.a.example"]),
    route({}, undefined),
    route({ sectionName: "far" }, ["a.example"]),
    route({ port: 6443 }, ["a.example"]),
    route({ sectionName: "x" }, ["*.example"]),
    route({ name: "apart" }, ["a.example"]),
    route({ kind: "Service" }, ["a.example"]),
    route({}, ["a.example"], { status: shutOut }),
  ])("is free when the other route does not serve it there (%#)", (other) => {
    expect(beside(other)).toEqual(["created TLSRoute a/api"]);
  });
});

describe("a route", () => {
  const ours = { ...main, sectionName: "tls" };
  const objection = (conditions, parentRef = ours) =>
    objectionTo({
      metadata: { namespace: "a", name: "api", generation: 2 },
      spec: { parentRefs: [ours] },
      status: { parents: [{ parentRef, conditions }] },
    });
  const accepted = { type: "Accepted", status: "True", observedGeneration: 2 };

  test("is accepted only by a word on its own parent and its latest change", () => {
    expect(objection([accepted])).toBeUndefined();
    expect([
      objection([{ ...accepted, observedGeneration: 1 }]),
      objection([accepted], { ...ours, name: "other" }),
      objection([accepted], { ...ours, sectionName: "other" }),
    ]).toEqual(Array(3).fill({ text: expect.stringContaining("no controller has answered"), rejected: false }));
  });

  test.each([
    [[{ ...accepted, status: "False", reason: "No", message: "never" }], "No: never", true],
    [[{ ...accepted, status: "False", reason: "Pending" }], "Pending", false],
    [[accepted, { type: "ResolvedRefs", status: "False", reason: "BackendNotFound" }], "BackendNotFound", false],
  ])("shows its controller's reason (%#)", (conditions, text, rejected) => {
    expect(objection(conditions)).toEqual({ text, rejected });
  });
});
