import { expect, test } from "vitest";
import { digestOf } from "../../src/clients/host/files.ts";
import { cniAddon } from "../../src/resources/addons/cni.ts";
import { parseManifests } from "../../src/resources/addons/read-manifests.ts";
import { readAddons } from "../../src/resources/addons/wanted.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { inFreshFolder } from "../cli/program.ts";
import { errorsIn, smallest } from "../spec/files.ts";

const { at, put } = inFreshFolder();
const clusterWith = (line) => parseCluster(`${smallest}  ${line}`, { directory: at() });
const first = async (line) => (await readAddons(clusterWith(line)))[0];
const chart = (keys) => first(`addons: [{name: a, helm: {chart: "oci://r.example/c", version: 1.0.0, ${keys}}}]`);

async function valuesIn(text) {
  put("v.yaml", text);
  return (await chart("valuesFiles: [v.yaml]")).helm.values;
}

test("mappings are merged in order and values last, while lists and nulls replace", async () => {
  put("a.yaml", "image: {name: web, tag: a}\nports: [1, 2]\nlimits: {cpu: 1}\nsize: 1\ngone: null\n");
  put("b.json", '{"image": {"tag": "b"}, "ports": [3], "limits": null, "size": {"min": 2}, "gone": {"back": 1}}');
  const { helm } = await chart("valuesFiles: [a.yaml, ./b.json], values: {size: {max: 3}, image: {name: api}}");
  expect(helm.values).toEqual({
    image: { name: "api", tag: "b" },
    ports: [3],
    limits: null,
    size: { min: 2, max: 3 },
    gone: { back: 1 },
  });
});

test("the digest follows what a file says, and not its name, its comments or how it was saved", async () => {
  const digestWith = async (name, text) => (put(name, text), (await chart(`valuesFiles: [${name}]`)).digest);
  const digest = await digestWith("a.yaml", "text: |\n  one\n  two\n");
  expect(await digestWith("b.yaml", "\uFEFF# Mine\r\n---\r\ntext: |\r\n  one\r\n  two\r\n")).toBe(digest);
  expect(await digestWith("a.yaml", "text: |\n  one\n  three\n")).not.toBe(digest);
});

test("with no files, an add-on and a network plugin have the digests that clusters have recorded", async () => {
  const values = { b: null, a: { c: [1] } };
  expect((await chart(`values: ${JSON.stringify(values)}`)).digest).toBe(
    digestOf(["oci://r.example/c", undefined, "1.0.0", values]),
  );
  const line = "network: {cni: {name: flannel, mtu: 1400, values: {podCidr: null, flannel: {backend: host-gw}}}}";
  const { helm } = cniAddon(clusterWith(line));
  expect((await first(line)).digest).toBe(digestOf([helm.chart, helm.repo, helm.version, helm.values]));
});

test("a network plugin's files go between what keeladm derives and its values", async () => {
  put("v.yaml", "flannel: {mtu: 1300, backend: host-gw, resources: null}");
  const cni = "{name: flannel, mtu: 1400, valuesFiles: [v.yaml], values: {flannel: {backend: wireguard}}}";
  expect((await first(`network: {cni: ${cni}}`)).helm.values).toMatchObject({
    podCidr: "10.244.0.0/16",
    flannel: { mtu: 1300, backend: "wireguard", resources: null },
  });
});

// test/e2e/values-files.test.ts holds many more of these against Helm itself.
test.each([
  ["no", false],
  ["0644", 420],
  ["0o17", 15],
  ["1_000", 1000],
  ["1.10", 1.1],
  ["2026-01-01", "2026-01-01"],
  ["12:30", "12:30"],
  [".", "."],
  ["e5", "e5"],
  ["1e999", "1e999"],
])("%s is %j, in a values file as in a manifest", async (text, value) => {
  expect(await valuesIn(`a: ${text}`)).toEqual({ a: value });
  const [object] = parseManifests(`apiVersion: v1\nkind: K\nmetadata: {name: k}\na: ${text}`, "f");
  expect(object.a).toBe(value);
});

test("a file that holds only comments has no values, and `__proto__` is a key like any other", async () => {
  expect(await valuesIn("# replicas: 2\n")).toEqual({});
  expect(JSON.stringify(await valuesIn("__proto__: {a: 1}\n---\n__proto__: {b: 2}"))).toBe(
    '{"__proto__":{"a":1,"b":2}}',
  );
});

const bomb = Array.from({ length: 30 }, (_, n) => `k${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join("\n");

test.each(
  [
    ['a: 1\npassword: "hunter2', /v\.yaml:2:\d+: not valid YAML: [a-z ]+$/],
    ["a: 1\npassword: *hunter2", /v\.yaml:2:11: no anchor/],
    ["a: &a [*a]", /v\.yaml:1:8: no anchor/],
    ["- hunter2", /v\.yaml:1:1: a values file holds keys and their values/],
    ["a: {{ hunter2 }}", /v\.yaml:1:5: .*is this a template/],
    ["a:\n\u00a0\u00a0b: 1", /v\.yaml:2:1: .*special space/],
    ["a: .inf", /v\.yaml:1:4: Helm takes no such number/],
    [`k0: &a0 x\n${bomb}`, /once its aliases are expanded/],
    [`a: ${"[".repeat(20_000)}${"]".repeat(20_000)}`, /v\.yaml:1:\d+: /],
    [Buffer.from("\uFEFFa: 1", "utf16le"), /v\.yaml:1:1: not UTF-8/],
  ].map(([text, message]) => [message, text]),
)("a bad file is refused with %s", async (message, text) => {
  const error = await valuesIn(text).catch((thrown) => thrown);
  expect(error).toMatchObject({ exitStatus: 2, message: expect.stringMatching(message) });
  expect(error.message).not.toContain("hunter2");
});

const url = "https://example.com/app.yaml?token=hunter2";

test.each([
  [`addons: [{name: a, manifests: "${url}"}]`, "download the file"],
  ['addons: [{name: a, manifests: "HTTP://example.com/app.yaml"}]', "download the file"],
  ['addons: [{name: a, manifests: "oci://r.example/app"}]', "download the file"],
  ['addons: [{name: a, manifests: "github.com/o/r/config?ref=v1"}]', "download the file"],
  ['addons: [{name: a, manifests: "git@github.com:o/r.git"}]', "download the file"],
  ['addons: [{name: a, manifests: "file:///srv/app.yaml"}]', "write the path itself"],
  [`addons: [{name: a, helm: {chart: c, valuesFiles: ["${url}"]}}]`, "download the file"],
  [`network: {cni: {name: calico, valuesFiles: ["${url}"]}}`, "download the file"],
  [`metrics: {valuesFiles: ["${url}"]}`, "download the file"],
  ['addons: [{name: a, helm: {chart: "git+https://example.com/r"}}]', "helm pull"],
  [`storage: {local: {chart: "${url}"}}`, "helm pull"],
  [
    'addons: [{name: a, helm: {chart: "oci://r.example/c", repo: "https://r.example", version: 1.0.0}}]',
    "leave repo out",
  ],
])("a URL is no path: %s", (line, message) => {
  const errors = errorsIn(`${smallest}  ${line}`);
  expect(errors).toEqual([expect.stringMatching(new RegExp(`^cluster.yaml:10:\\d+: .*${message}`))]);
  expect(errors.join()).not.toContain("hunter2");
});
