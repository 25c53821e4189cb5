import { expect, test } from "vitest";
import { parseCluster } from "../../src/spec/load.ts";

const parse = (spec, pool = "hosts: [a]") =>
  parseCluster(`{apiVersion: keeladm/v1, kind: Cluster, metadata: {name: a}, spec: {kubernetes: {version: 1.34.3},
    pools: [{name: a, role: control-plane, ${pool}}], ${spec}}}`);
const withFile = (file) => parse("", `hosts: [a], files: [${file}]`).pools[0].files[0];
const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

test.each(["0644", "644", '"0644"', "0o644"])("the mode %s is octal", (mode) => {
  expect(withFile(`{path: /a, content: "", mode: ${mode}}`).mode).toBe(0o644);
});

test.each([
  ["{path: etc/a, content: a}", "not a plain absolute path"],
  ["{path: /etc/../a, content: a}", "not a plain absolute path"],
  ["{path: /etc/, content: a}", "is a folder"],
  ["{path: /etc/keeladm/haproxy.cfg, content: a}", "own to write"],
  ["{path: /a}", "exactly one of source and content"],
  ["{path: /a, content: a, mode: rw}", "write it in octal"],
  ["{path: /a, content: a, restart: [--all]}", "not the name of a systemd unit"],
  ["{path: /a, content: a}, {path: /a, content: b}", "listed twice"],
])("the file %s is refused", (file, message) => {
  expect(() => withFile(file)).toThrow(message);
});

test.each([key, `${key} root@db`, `db.example.com ${key}`])("the host key %s is read", (text) => {
  expect(parse("", `hosts: [{address: a, hostKey: "${text}"}]`).pools[0].hosts[0].ssh.hostKey).toBe(key);
});

test.each([
  ["podCIDRs: ['FD00:0:1::/56']", ["fd00:0:1::/56"], ["fd00:10:96::/112"]],
  [
    "serviceCIDRs: ['fd00:1::/112', 10.1.0.0/16]",
    ["fd00:10:244::/56", "10.244.0.0/16"],
    ["fd00:1::/112", "10.1.0.0/16"],
  ],
])("with %s, the other ranges follow its families", (network, podCIDRs, serviceCIDRs) => {
  expect(parse(`network: {${network}}`).network).toMatchObject({ podCIDRs, serviceCIDRs });
});

test("people dial the first virtual IP unless the file names an endpoint, and all are in the certificates", () => {
  const balancer = "loadBalancer: {keepalived: {addresses: [192.0.2.10, 192.0.2.9]}}";
  expect(parse(`api: {${balancer}}`).api).toMatchObject({
    endpoint: { host: "192.0.2.10" },
    extraSANs: ["192.0.2.10", "192.0.2.9"],
  });
  expect(parse(`api: {endpoint: a.example, ${balancer}}`).api.endpoint.host).toBe("a.example");
});

test.each([
  ["network: {podCIDRs: ['fd00:1::/56'], serviceCIDRs: [10.96.0.0/16]}", undefined, "the same families"],
  ["network: {serviceCIDRs: ['fd00:1::/64']}", undefined, "from /108 to /124"],
  ["network: {podCIDRs: ['fd00::/32']}", undefined, "/48 at most"],
  ["", "hosts: [{address: a, privateAddress: '2001:db8::1'}]", "privateAddress must be IPv4"],
  ["api: {loadBalancer: {keepalived: {addresses: [192.0.2.1]}}}", "hosts: [192.0.2.1]", "is also the virtual IP"],
  ["", "hosts: [{address: a, hostKey: 'SHA256:abcd'}]", "not a fingerprint"],
  ["artifacts: {registries: [{host: a.example, username: u}]}", undefined, "both username and password"],
  ["artifacts: {registries: [{host: 'https://a.example'}]}", undefined, "with no scheme"],
])("%s %s is refused", (spec, pool, message) => {
  expect(() => parse(spec, pool)).toThrow(message);
});

test.each(["mirror: 'https://u:hunter2@a'", "proxy: {url: 'http://u:hunter2@a'}", "imageRepository: 'u:hunter2@a'"])(
  "a login in %s is refused and not repeated",
  (artifacts) => {
    expect(() => parse(`artifacts: {${artifacts}}`)).toThrow(/^(?!.*hunter2).*login/s);
  },
);

test("containerd is configured by a file or by settings, and not by both", () => {
  const pool = "hosts: [a], files: [{path: /etc/containerd/config.toml, content: a}]";
  expect(parse("", pool).pools[0].files).toHaveLength(1);
  expect(() => parse("runtime: {configuration: {oom_score: -5}}", pool)).toThrow("both configure containerd");
});
