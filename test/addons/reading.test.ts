import { expect, test } from "vitest";
import { cniAddon, runsCilium } from "../../src/resources/addons/cni.ts";
import { parseManifests } from "../../src/resources/addons/read-manifests.ts";
import { readAddons } from "../../src/resources/addons/wanted.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { inFreshFolder } from "../cli/program.ts";
import { errorsIn, smallest } from "../spec/files.ts";

const { at, put } = inFreshFolder();
const object = (name) => `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\n`;
const read = (addon) => readAddons(parseCluster(`${smallest}  addons: [{name: a, ${addon}}]`, { directory: at() }));
const chartOf = (cni, file = smallest) => cniAddon(parseCluster(`${file}  network: {cni: ${cni}}`))?.helm;

test("manifests are read as kubectl reads them", () => {
  const text = `\uFEFF---\n# nothing\n---\n${object("a")}data: {mode: 0644, day: 2026-01-01, time: 12:30, flag: yes}\n---\n`;
  expect([...parseManifests(text.replaceAll("\n", "\r\n"), "f")]).toMatchObject([
    { data: { mode: 420, day: "2026-01-01", time: "12:30", flag: true } },
  ]);
  const items = [...parseManifests(`${object("a")}---\n${object("b")}`, "f")];
  expect([...parseManifests(JSON.stringify({ kind: "List", items }), "f")]).toEqual(items);
});

test.each([
  [`${object("a")}---\nkind: Secret\n`, "f:5:1: this is not a Kubernetes object: check its apiVersion"],
  [`${object("a")}data: {password: "hunter2}\n`, /^f:\d+:\d+: not valid YAML: [a-z ]+$/],
  [`\`\`\`yaml\n${object("a")}`, "remove the Markdown fence"],
  [`${object("a")}data: {password: *hunter2}\n`, /^f:1:1: Unresolved alias[^:]*$/],
])("%j is refused with its position", (text, message) => {
  expect(() => [...parseManifests(text, "f")]).toThrow(message);
});

test("a folder gives its YAML and JSON files in order, and an empty or missing one is an error", async () => {
  for (const name of ["b.yml", "a.yaml", ".#a.yaml", "README.md"]) put(`m/${name}`, object(name[0]));
  const [{ objects }] = await read("manifests: m");
  expect(objects.map(({ metadata }) => metadata.name)).toEqual(["a", "b"]);
  put("empty/README.md", "");
  await expect(read("manifests: empty")).rejects.toThrow("holds no Kubernetes object");
  await expect(read("manifests: absent")).rejects.toThrow("cannot read the add-on a");
});

test("a chart's digest follows its files and values, and not its path or the order of keys", async () => {
  const digestOf = async (chart, values) => (await read(`helm: {chart: ${chart}, values: ${values}}`))[0]?.digest;
  for (const folder of ["here", "there"]) put(`${folder}/templates/a.yaml`, "one");
  const first = await digestOf("here", "{a: 1, b: 2}");
  expect(await digestOf("there", "{b: 2, a: 1}")).toBe(first);
  expect(await digestOf("here", '{a: "1", b: 2}')).not.toBe(first);
  put("here/templates/a.yaml", "two");
  expect(await digestOf("here", "{a: 1, b: 2}")).not.toBe(first);
});

test.each([
  ["addons: [{name: a}]", "exactly one of helm and manifests"],
  ["addons: [{name: a, helm: {chart: c, repo: 'https://r.example'}}]", "needs a version"],
  ["addons: [{name: a, helm: {chart: 'oci://r.example/c', version: ^1.0.0}}]", "not one exact chart version"],
  ["addons: [{name: a, helm: {chart: c, repo: 'https://u:hunter2@r.example', version: 1.0.0}}]", "with no login"],
  ["addons: [{name: a, manifests: m}, {name: a, manifests: n}]", "the add-on a is listed twice"],
  ["network: {cni: cillium}", 'did you mean "cilium"?'],
  ["network: {cni: {name: calico, mut: 1400}}", 'did you mean "mtu"?'],
])("the file cannot say %s", (line, message) => {
  expect(errorsIn(`${smallest}  ${line}`)).toEqual([expect.stringContaining(message)]);
  expect(errorsIn(`${smallest}  ${line}`).join()).not.toContain("hunter2");
});

test("a network plugin's values come from the file, and the user's come last", () => {
  expect(chartOf("bridge")).toBeUndefined();
  expect(chartOf("{name: flannel, mtu: 1400, version: v0.28.0, values: {flannel: {backend: host-gw}}}")).toMatchObject({
    version: "v0.28.0",
    values: { podCidr: "10.244.0.0/16", flannel: { mtu: 1400, backend: "host-gw" } },
  });
  expect(chartOf("cilium").values).toMatchObject({ kubeProxyReplacement: true, k8sServicePort: 7445 });
  const withProxy = smallest.replace("1.34.3}", "1.34.3, kubeProxy: {enabled: true}}");
  expect(chartOf("cilium", withProxy).values.kubeProxyReplacement).toBe(false);
});

test.each([
  ["4.15.0-213-generic", false],
  ["5.4.0", false],
  ["5.10.0-28-amd64", true],
  ["6.1.0", true],
  ["4.18.0-553.el8_10.x86_64", true],
])("whether Linux %s runs Cilium: %s", (kernel, runs) => {
  expect(runsCilium(kernel)).toBe(runs);
});
