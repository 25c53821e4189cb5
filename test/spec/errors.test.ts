import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseCluster } from "../../src/spec/load.ts";
import { complete, errorsIn, smallest, withHosts, withKubernetes } from "./files.ts";

const oneError = (position: string, message: string) => [
  expect.toSatisfy((line) => line.startsWith(`cluster.yaml:${position}: `) && line.includes(message), message),
];
const replaced = (from: string, to: string) => smallest.replace(from, to);

describe("keys", () => {
  test.each([
    [replaced("kubernetes:", "kubernets:"), "5:3", 'unknown key "kubernets" in spec; did you mean "kubernetes"?'],
    [withHosts("[{adress: a}]"), "9:14", 'did you mean "address"?'],
    [`${smallest}  ssh: {identityfile: k}`, "10:9", 'did you mean "identityFile"?'],
    [`${smallest}  ssh: {prot: }`, "10:9", 'did you mean "port"?'],
    [`${smallest}  ssh: {port:2222}`, "10:9", "write a colon and a space"],
    [`${smallest}  ssh: {sudoPassword: {fromenv: X}}`, "10:24", 'did you mean "fromEnv"?'],
    [`${smallest}  plugins: []`, "10:3", "use one of: kubernetes, "],
    [`${smallest}\u00A0\u00A0ssh: {}`, "10:1", "special space character"],
    [`${smallest}kind: Cluster`, "10:1", 'the key "kind" appears twice'],
    [replaced("{name: prod}", "{}"), "3:1", "metadata.name is missing"],
  ])("case %#: $2", (text, position, message) => {
    expect(errorsIn(text)).toEqual(oneError(position, message));
  });
});

describe("values", () => {
  test.each([
    [
      replaced("1.34.3", "1.30"),
      "5:25",
      '"1.30" is not a full Kubernetes version; write all three numbers, as "1.30.0"',
    ],
    [replaced("control-plane", "controlplane"), "8:11", 'did you mean "control-plane"?'],
    [replaced("kind: Cluster", "kind: {toString: 1}"), "2:7", "kind cannot be a mapping"],
    [withHosts("192.0.2.11"), "9:12", "hosts must be a list, not a single value"],
    [withHosts("[[2001:db8::1]]"), "9:13", "put an IPv6 address in quotes"],
    [withHosts("[[2001:db8::1]:22]"), "9:13", "put an IPv6 address in quotes"],
    [withHosts("\n    - [2001:db8::1]:22"), "10:20", "put an IPv6 address in quotes"],
    [withKubernetes("etcd: {extraArgs: {a: null}}"), "5:52", 'a has no value; write one, or ""'],
    [withKubernetes("etcd: {extraArgs: {a: []}}"), "5:55", "a cannot be empty"],
    [withKubernetes("etcd: {extraArgs: {a: [{b: c}]}}"), "5:56", "a[0] cannot be a mapping"],
    [`${smallest}    kubelet: {extraArgs: {a: [b, c d]}}`, "10:34", "cannot be passed as a kubelet flag"],
    [`${smallest}    kubelet: {extraArgs: {a: null}}`, "10:27", 'a has no value; write one, or ""'],
    [`${smallest}  kubelet: {extraArgs: {a: null}}`, "10:25", 'a has no value; write one, or ""'],
    [withHosts("[{address: a, taints: ['b=1:NoSchedule', 'b=2:NoSchedule']}]"), "9:53", "is listed twice"],
    [withHosts("[{address: a, labels: {b: c d}}]"), "9:38", "is not a label value"],
    [withKubernetes("etcd: {extraArgs: {--a: b}}"), "5:52", "with no leading dashes"],
    [`${smallest}    files: [{path: /etc/kubernetes/keeladm/a, content: b}]`, "10:20", "keeladm's or kubeadm's own"],
    [`${smallest}  ssh: {port: 70000}`, "10:15", 'spec.ssh.port: "70000" is not a port'],
    [`${smallest}    labels: {"a\\nb": c}`, "10:14", String.raw`labels["a\nb"]: "a\nb" is not a label key`],
  ])("case %#: $2", (text, position, message) => {
    expect(errorsIn(text)).toEqual(oneError(position, message));
  });
});

describe("syntax", () => {
  test.each([
    ["", "1:1", "the file is empty"],
    ["# nothing\n---\n", "1:1", "the file is empty"],
    ["- a", "1:1", "the file must be a mapping, not a list"],
    [`${smallest}---\n${smallest}`, "11:1", "a second YAML document"],
    [`${smallest}\tssh: {}`, "10:1", "Tabs are not allowed"],
    [`\`\`\`yaml\n${smallest}\`\`\``, "1:1", "Markdown fence"],
    ['// prod\n{"kind": "Cluster"}', "1:1", "a comment starts with #"],
    [replaced("kind: ", "kind:\u00A0"), "2:1", "special space character"],
    [replaced("prod", "{{ name }}"), "3:19", "is this a template"],
    [`${smallest}  ssh: {user: !env USER}`, "10:15", "YAML tags are not supported"],
    [`${smallest}  ssh: !!omap [user: a]`, "10:8", "YAML tags are not supported"],
    [`${smallest}  ssh: {identityFile: "C:\\Users\\me"}`, "10:26", "use single quotes"],
    [`${smallest}  api: {extraSANs: [*.example.com]}`, "10:21", "put text that starts with * in quotes"],
  ])("case %#: $2", (text, position, message) => {
    expect(errorsIn(text)).toEqual(oneError(position, message));
  });
});

describe("the file as a whole", () => {
  test.each([
    [replaced("control-plane", "worker"), "6:3", "no control plane is listed"],
    [withHosts("[]"), "6:3", "no control plane is listed"],
    [withHosts("[a, root@A:22]"), "9:16", "the host a is listed twice; the first is spec.pools[0].hosts[0]"],
    [withHosts("['2001:db8::1', '2001:DB8:0::1']"), "9:28", "the host 2001:db8::1 is listed twice"],
    [`${smallest}  - {name: w, role: worker, hosts: [192.0.2.9-192.0.2.12]}`, "10:37", "192.0.2.11 is listed twice"],
    [withHosts("[{address: a, name: n}, {address: b, name: N}]"), "9:55", "the node name n is listed twice"],
    [`${smallest}  - {name: control, role: worker, hosts: []}`, "10:12", "the pool name control is listed twice"],
    [`${smallest}  - {name: w, role: worker}`, "10:5", "exactly one source of machines"],
    [`${smallest}  - {name: w, role: worker, local: {count: 1}}`, "7:5", "cannot reach the local hosts"],
    [`${smallest}  network: {podCIDRs: [10.96.0.0/12]}`, "10:24", "10.96.0.0/12 overlaps serviceCIDRs 10.96.0.0/16"],
    [`${smallest}  network: {podCIDRs: [10.1.0.0/25]}`, "10:24", "is too small"],
    [`${smallest}  network: {serviceCIDRs: [172.0.0.0/8]}`, "10:28", "must be from /12 to /28"],
    [withHosts("[10.244.0.1]"), "9:13", "lies inside the cluster's own range 10.244.0.0/16"],
  ])("case %#: $2", (text, position, message) => {
    expect(errorsIn(text)).toEqual(oneError(position, message));
  });

  test("one address on different ports is different hosts", () => {
    expect(errorsIn(withHosts("['a:1', 'a:2', a]"))).toEqual([]);
  });

  test.each([
    [
      "",
      "10.1.0.0/25",
      "10:24",
      "takes a /24; change it, or set kubernetes.controllerManager.extraArgs.node-cidr-mask-size-ipv4",
    ],
    ["", "'fd00:8::/80'", "10:24", "node-cidr-mask-size-ipv6"],
    [
      "node-cidr-mask-size: 26",
      "10.1.0.0/16, 'fd00::/56'",
      "5:65",
      "use node-cidr-mask-size-ipv4 and node-cidr-mask-size-ipv6",
    ],
    [
      "node-cidr-mask-size: 26, node-cidr-mask-size-ipv4: 26",
      "10.1.0.0/16",
      "5:65",
      "use node-cidr-mask-size-ipv4 in its place",
    ],
    ["node-cidr-mask-size-ipv6: 64", "10.1.0.0/16", "5:65", "podCIDRs has no IPv6 range"],
    ["node-cidr-mask-size: /26", "10.1.0.0/16", "5:86", "with no slash"],
    ["node-cidr-mask-size: 31", "10.1.0.0/16", "5:86", "at most 30"],
  ])("the masks {%s} do not go with [%s]", (flags, ranges, position, message) => {
    const text = withKubernetes(`controllerManager: {extraArgs: {${flags}}}`);
    expect(errorsIn(`${text}  network: {podCIDRs: [${ranges}]}`)).toEqual(oneError(position, message));
  });

  test("an even number of control planes is a warning", () => {
    const message = "2 control planes survive no more failures than 1; etcd wants an odd number";
    expect(parseCluster(withHosts("[a, b]")).warnings).toEqual([{ file: "cluster.yaml", line: 7, column: 5, message }]);
  });

  test.each(["\n", "\r\n", "\r"])("all errors come at once and in order, with lines that end in %j", (ending) => {
    const text = `\uFEFFextra: 1\n${withHosts("[-a]")}  ssh: {port: x}`.replaceAll("\n", ending);
    expect(errorsIn(text).map((line) => line.split(" ")[0])).toEqual(
      ["1:1", "10:13", "11:15"].map((position) => `cluster.yaml:${position}:`),
    );
  });
});

test.each([
  "sudoPassword: hunter2",
  "sudoPassword: [hunter2]",
  "sudoPassword: {hunter2}",
  "sudoPassword: {value: hunter2}",
  "sudoPassword: *hunter2",
  "sudoPassword: !a!hunter2",
  "sudoPassword: |hunter2",
  'sudoPassword: "\\Uhunter2"',
  "password: hunter2",
  "password: {hunter2}",
  "password: {value: hunter2}",
  "sudoPasword: hunter2",
  "{sudoPassword:hunter2}",
  "{sudoPassword hunter2}",
  "{sudoPassword: a,hunter2}",
  "jumpHost: ops:hunter2@bastion",
  "jumpHost: ssh://ops:a@hunter2@bastion",
])("%s is refused, and not echoed", (line) => {
  const errors = errorsIn(`${smallest}  ssh:\n    ${line}\n`);
  expect(errors).toEqual([expect.stringMatching(/^cluster\.yaml:11:\d+: /)]);
  expect(errors[0]).not.toContain("hunter2");
});

test("a password beside ssh is pointed to its place", () => {
  expect(errorsIn(`${smallest}  password: {fromEnv: X}\n`)).toEqual([expect.stringContaining("use ssh.password")]);
});

test("a damaged file is either read or refused with a position", () => {
  const piece = fc.constantFrom(..."[]{}:,-?*&!|>'\"#%@\\\t\n\0 ".split(""), "<<: ", "__proto__: ", "null", "");
  const edit = fc.tuple(fc.nat(complete.length), fc.nat(12), piece);
  fc.assert(
    fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const text = edits.reduce(
        (result, [at, cut, put]) => result.slice(0, at) + put + result.slice(at + cut),
        complete,
      );
      expect(errorsIn(text).filter((line) => !/^cluster\.yaml:[1-9]\d*:[1-9]\d*: \S/.test(line))).toEqual([]);
    }),
    { seed: 1, numRuns: 400 },
  );
});
