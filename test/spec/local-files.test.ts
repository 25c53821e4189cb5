import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { apply, parseCluster, plan } from "../../src/index.ts";
import { inFreshFolder } from "../cli/program.ts";
import { smallest } from "./files.ts";

const { at, put, keeladm } = inFreshFolder();

// With no SSH server on its port, a run that gets as far as the host says so.
const start = smallest.replace("192.0.2.11", "'127.0.0.1:1'");
const inKubernetes = (keys) => start.replace("1.34.3}", `1.34.3, ${keys}}`);
const addon = (keys) => `${start}  addons: [{name: a, ${keys}}]`;
const expose = "via: istio, hosts: [a.example], namespace: a";

function positionOf(word, text) {
  const lines = text.slice(0, text.indexOf(word)).split("\n");
  return `cluster.yaml:${lines.length}:${lines.at(-1).length + 1}: `;
}

const alwaysRead = {
  source: `${start}    files: [{path: /a, source: ./x}]`,
  content: `${start}    files: [{path: /a, content: {fromFile: ./x}}]`,
  hook: `${start}    hooks: {beforeJoin: [./x]}`,
  manifests: addon("manifests: ./x"),
  chart: addon("helm: {chart: ./x}"),
  values: addon("helm: {chart: 'oci://r.example/c', version: 1.0.0, valuesFiles: [./x]}"),
  "plugin's chart": `${start}  network: {cni: {name: flannel, chart: ./x}}`,
  "plugin's values": `${start}  network: {cni: {name: flannel, valuesFiles: [./x]}}`,
  "metrics' values": `${start}  metrics: {valuesFiles: [./x]}`,
  "audit policy": inKubernetes("audit: {policyFile: ./x}"),
  "issuer's CA": inKubernetes("oidc: {issuer: 'https://id.example', clientID: k, caFile: ./x}"),
  "registry's CA": `${start}  artifacts: {registries: [{host: r.example, caFile: ./x}]}`,
  proxy: `${start}  artifacts: {proxy: {url: {fromFile: ./x}}}`,
  ssh_config: `${start}  ssh: {configFile: ./x}`,
};
const readOnDemand = {
  key: `${start}    ssh: {identityFile: ./x}`,
  "jump host's key": `${start}  ssh: {jumpHost: {address: 127.0.0.1, identityFile: ./x}}`,
  "sudo password": `${start}  ssh: {sudoPassword: {fromFile: ./x}}`,
  bundle: `${start}  artifacts: {bundles: [./x]}`,
  kubeconfig: `${start}  api: {expose: {${expose}, kubeconfig: ./x}}`,
};

test.each(Object.entries({ ...alwaysRead, ...readOnDemand }))(
  "validate refuses a missing %s, at its place",
  (_, text) => {
    put("cluster.yaml", text);
    const { status, stderr } = keeladm("validate");
    expect([status, stderr.startsWith(positionOf("./x", text))]).toEqual([2, true]);
    expect(stderr).toContain(`${at("x")} does not exist`);
  },
);

test.each(Object.entries(alwaysRead))("so do the library's plan and apply, for a missing %s", async (_, text) => {
  const cluster = parseCluster(text, { directory: at() });
  for (const operation of [plan, apply]) await expect(operation(cluster)).rejects.toThrow(positionOf("./x", text));
  expect(readdirSync(at())).toEqual([]);
});

test("they refuse a wrong setting too", async () => {
  const text = inKubernetes("apiServer: {extraArgs: {secure-port: 443}}");
  for (const operation of [plan, apply])
    await expect(operation(parseCluster(text))).rejects.toThrow(positionOf("secure-port", text));
});

test.each([
  ["source", "x/inner", "", "is a folder"],
  ["hook", "x", Buffer.from("\uFEFFecho", "utf16le"), "UTF-16"],
  ["content", "x", "a\nb", "on one line"],
  ["manifests", "x", "kind: Pod", "x:1:1: this is not a Kubernetes object"],
  ["manifests", "x/README", "", "holds no Kubernetes object"],
  ["chart", "x/values.yaml", "", "no Chart.yaml"],
  ["values", "x", "- a", "x:1:1: a values file holds keys"],
  ["registry's CA", "x", "text", "cannot read a PEM certificate"],
  ["audit policy", "x", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{levle: None}]}", 'did you mean "level"'],
  ["issuer's CA", "x", "text", "is not a CA's certificate"],
  ["proxy", "x", "socks://a", "not an http or https URL"],
])("validate and plan refuse a %s for what %s holds", (kind, path, content, words) => {
  put("cluster.yaml", alwaysRead[kind]);
  put(path, content);
  for (const command of ["validate", "plan"]) {
    const { status, stderr } = keeladm(command);
    expect([status, stderr]).toEqual([2, expect.stringContaining(words)]);
    expect(stderr).toContain(positionOf("./x", alwaysRead[kind]));
  }
});

test.each([
  [alwaysRead.chart, "neither a chart's folder"],
  [readOnDemand.bundle, "bundle"],
  [readOnDemand.kubeconfig, "kubeconfig"],
])("validate looks into a file that only a later step of apply opens: case %#", (text, words) => {
  put("x", "some text");
  expect(keeladm("validate -f -", text)).toMatchObject({ status: 2, stderr: expect.stringContaining(words) });
});

test("paths start from the file's folder, and what only looks like one is left alone", () => {
  put("a/chart/Chart.yaml", "name: a");
  put("a/key.pub", "");
  put("a/m/one.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}");
  put(
    "a/cluster.yaml",
    `${start}    labels: {source: none}
  ssh: {identityFile: ./key, knownHostsFile: ./new, configFile: /dev/null}
  metrics: {enabled: false, valuesFiles: [./none]}
  addons:
  - {name: a, manifests: m}
  - {name: b, helm: {chart: chart, values: {caFile: none}}}
  - {name: c, helm: {chart: none, repo: "https://charts.example", version: 1.0.0}}`,
  );
  expect(keeladm("validate -f a/cluster.yaml")).toMatchObject({ status: 0, stderr: "" });
});

test("a variable that this shell lacks is a warning", () => {
  const { status, stdout } = keeladm(
    "validate -f - -o json",
    `${start}  ssh: {sudoPassword: {fromEnv: NO_SUCH_SECRET}}`,
  );
  expect([status, JSON.parse(stdout).warnings]).toMatchObject([
    0,
    [{ line: 10, message: expect.stringContaining("NO_SUCH_SECRET") }],
  ]);
});

test.each(["status", "kubeconfig", "destroy --dry-run", "recover --from a --dry-run"])(
  "%s goes on to the hosts, whatever add-on is missing or field unknown",
  (command) => {
    put(
      "cluster.yaml",
      `${alwaysRead.manifests}\n  kubelet: {configuration: {maxPod: 1}}\n  ssh: {configFile: /dev/null}`,
    );
    const { stdout, stderr } = keeladm(command);
    expect(stdout + stderr).toContain("127.0.0.1");
    expect(stderr).not.toContain("cluster.yaml:");
  },
);
