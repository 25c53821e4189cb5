import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { parseRequest } from "../../src/agent/controllers/certificate-request.ts";
import { clientRefusal, servingRefusal } from "../../src/agent/controllers/judge-request.ts";

const node = (name, claims, more = {}) => ({ name, claims, isReady: true, isControlPlane: false, ...more });
const cluster = (claims, more = {}) => ({
  serving: true,
  hasCloudProvider: false,
  podCIDRs: ["10.244.0.0/16"],
  serviceCIDRs: ["10.96.0.0/16"],
  isApiServer: (value) => ["kubernetes", "api.example.com", "192.0.2.10", "192.0.2.11"].includes(value),
  entries: [{ name: "listed", address: "192.0.2.21" }],
  nodes: [
    node("w1", claims),
    node("other", ["192.0.2.31"]),
    node("gone", ["192.0.2.32"], { isReady: false }),
    node("cp", ["192.0.2.11"], { isControlPlane: true }),
  ],
  ...more,
});
const asking = (name, ...values) => ({
  commonName: `system:node:${name}`,
  names: values.map((value) => ({ type: /^[\d.]+$|:/.test(value) ? "ip" : "dns", value })),
});
const refusalOf = (values, more) => servingRefusal("system:node:w1", asking("w1", ...values), cluster(values, more));

test("a kubelet gets its own name and addresses, even one that a machine which is gone still shows", () => {
  expect(refusalOf(["w1", "192.0.2.40", "2001:db8::40"])).toBeUndefined();
  expect(refusalOf(["w1", "192.0.2.32"])).toBeUndefined();
  expect(servingRefusal("system:node:cp", asking("cp", "cp", "192.0.2.11"), cluster([]))).toBeUndefined();
});

test.each([
  ["192.0.2.31", "belongs to the node other"],
  ["::ffff:192.0.2.31", "belongs to the node other"],
  ["192.0.2.21", "belongs to the node listed"],
  ["192.0.2.10", "belongs to the API server"],
  ["10.96.0.10", "belongs to a Service"],
  ["10.244.3.4", "belongs to a Service, a pod"],
  ["127.0.0.2", "every host"],
  ["OTHER", "belongs to the node other"],
  ["api.example.com", "belongs to the API server"],
  ["metrics-server.kube-system.svc", "belongs to a Service"],
  ["*.example.com", "neither a plain name nor an address"],
])("a node that claims %s in its status does not get it", (value, refusal) => {
  expect(refusalOf(["w1", value], { hasCloudProvider: true })).toContain(refusal);
});

test("more names and addresses are only for a cloud provider to give", () => {
  for (const values of [
    ["w1", "login.example.com"],
    ["192.0.2.40", "198.51.100.4"],
  ])
    expect([false, true].map((hasCloudProvider) => refusalOf(values, { hasCloudProvider }) !== undefined)).toEqual([
      true,
      false,
    ]);
});

test("nobody gets what its Node does not show, or asks for another", () => {
  expect(servingRefusal("system:node:w1", asking("w1", "192.0.2.41"), cluster(["192.0.2.40"]))).toContain(
    "not the node's own",
  );
  expect(servingRefusal("system:node:other", asking("w1", "w1"), cluster([]))).toContain("only a node itself");
  expect(servingRefusal("system:bootstrap:abcdef", asking("w1", "w1"), cluster([]))).toContain("only a node itself");
});

test("a listed node keeps its address against one that claims it too", () => {
  const nodes = [node("listed", ["192.0.2.21"]), node("w1", ["192.0.2.21"])];
  expect(
    servingRefusal("system:node:listed", asking("listed", "listed", "192.0.2.21"), cluster([], { nodes })),
  ).toBeUndefined();
});

test("a token gets only a name that is free", () => {
  const refusals = ["new", "w1", "gone", "listed", "just-now", "Bad Name"].map((name) =>
    clientRefusal(asking(name), cluster([]), new Set(["just-now"])),
  );
  expect(refusals).toEqual([
    undefined,
    expect.stringContaining("the node w1 exists"),
    expect.stringContaining("kubectl delete node gone"),
    "listed is a node of the cluster file",
    expect.stringContaining("has just been given"),
    "it is not for a node",
  ]);
});

function requestFor(subject, ...extensions) {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "/dev/null"];
  return execFileSync(
    "openssl",
    ["req", "-new", ...key, "-subj", subject, ...extensions.flatMap((each) => ["-addext", each])],
    { stdio: "pipe" },
  ).toString();
}

test("a real request is read, and one that could be read in two ways is not", () => {
  const plain = requestFor("/O=system:nodes/CN=system:node:w1", "subjectAltName=DNS:w1,IP:192.0.2.40,IP:2001:db8::40");
  expect(parseRequest(btoa(plain))).toEqual(asking("w1", "w1", "192.0.2.40", "2001:db8::40"));
  const twice = ["/CN=system:node:new/CN=system:node:w1", "/CN=system:node:new+CN=system:node:w1"].map((subject) =>
    requestFor(subject),
  );
  for (const text of [...twice, plain + requestFor("/CN=system:node:other"), "nothing"])
    expect(parseRequest(btoa(text))).toBeUndefined();
});
