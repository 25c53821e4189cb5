import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { parseCluster } from "../../src/spec/load.ts";
import { errorsIn, smallest, withHosts } from "./files.ts";

const times = (count: number, item: (index: number) => string) => Array.from({ length: count }, (_, at) => item(at));
const tooMuch = /^cluster\.yaml:\d+:\d+: the file holds too much once its aliases are expanded/;

test("size is counted in bytes", () => {
  expect(errorsIn(`${smallest}#${"é".repeat(2 ** 19)}`)).toEqual([
    "cluster.yaml:1:1: the file is larger than the limit of 1 MiB",
  ]);
});

test.each([
  ["lists of lists", `a0: &a0 [x]\n${times(9, (n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`).join("\n")}`],
  ["merges", `a0: &a0 {}\n${times(9, (n) => `a${n + 1}: &a${n + 1} {<<: [${`*a${n},`.repeat(9)}]}`).join("\n")}`],
  ["one long text", `a: [&a ${"x".repeat(100_000)}${",*a".repeat(1000)}]`],
  ["one long key", `a: [&a {${"x".repeat(100_000)}: 1}${",*a".repeat(1000)}]`],
  ["keys with no value", `a: [&a {${times(1000, (n) => `k${n}`).join()}}${",*a".repeat(1000)}]`],
])("an alias bomb of %s is refused", (_, text) => {
  expect(errorsIn(text)).toEqual([expect.stringMatching(tooMuch)]);
});

test.each([
  ["open brackets", "[".repeat(1_000_000)],
  ["closed brackets", "[".repeat(34) + "]".repeat(34)],
  ["braces", "{a: ".repeat(200_000)],
  ["dashes", "- ".repeat(500_000)],
  ["an alias of itself", "a: &a [*a]"],
  ["a merge of itself", "a: &a {<<: *a}"],
])("deep nesting by %s is refused", (_, text) => {
  expect(errorsIn(text)).toEqual([expect.stringMatching(/^cluster\.yaml:1:\d+: nested more than 32 levels deep$/)]);
});

test.each([
  ["one list of numbers", `    taints: [${"1,".repeat(500_000)}]`, "10:2999"],
  ["empty lists", `x: [${"[],".repeat(300_000)}]`, "10:"],
  ["empty items", `x:\n${"-\n".repeat(500_000)}`, "187"],
  ["commas", `x: [${",".repeat(1_000_000)}]`, "10:"],
  ["documents", "---\n".repeat(250_000), "187"],
])("a flood of %s is refused before it is parsed", (_, text, position) => {
  // The parser would stop at the tab.
  expect(errorsIn(smallest.replace("kind", "\tkind") + text)).toEqual([
    expect.stringMatching(
      `^cluster.yaml:${position}[\\d:]*: the file holds more than the limit of 150000 keys and values$`,
    ),
  ]);
});

test("the largest cluster can spell every host out, in YAML and in JSON", () => {
  const hosts = Array.from({ length: 5000 }, (_, n) => ({
    address: `node-${n}.example.com`,
    name: `n${n}`,
    privateAddress: `172.16.${n >> 8}.${n & 255}`,
    ssh: { user: "u", port: 2222, identityFile: "k", hostKeys: "strict" },
  }));
  const file = parse(`${smallest}  network: {podCIDRs: [10.128.0.0/9]}`);
  file.spec.pools[0].hosts = hosts;
  for (const text of [JSON.stringify(file), stringify(file, { indent: 1, indentSeq: false })])
    expect(parseCluster(text).pools[0].hosts).toEqual(hosts);
});

test("nesting up to the limit is read", () => {
  const nested = `${"[".repeat(28)}1${"]".repeat(28)}`;
  const cluster = parseCluster(`${smallest}  kubeadm: {clusterConfiguration: {a: ${nested}}}`);
  expect(cluster.kubeadm.clusterConfiguration).toEqual({ a: JSON.parse(nested) });
});

test("a huge range is counted, not expanded", () => {
  expect(errorsIn(withHosts("[0.0.0.0-255.255.255.255]"))).toEqual([
    "cluster.yaml:6:3: 4294967296 hosts are listed; the limit is 5000",
  ]);
});

test("the largest cluster can share one ssh block", () => {
  const hosts = times(4999, (n) => `{address: h${n}, ssh: *s}`);
  const text = withHosts(`[{address: a, ssh: &s {user: u, port: 1, identityFile: k}}, ${hosts.join()}]`);
  const [pool] = parseCluster(`${text}  network: {podCIDRs: [10.128.0.0/9]}`).pools;
  expect(pool?.hosts?.[4999]).toEqual({ address: "h4998", ssh: { user: "u", port: 1, identityFile: "k" } });
});

test("a flood of errors is still a bad file, and not a crash", () => {
  expect(() => parseCluster(`${smallest}    taints: [${"1,".repeat(140_000)}]`)).toThrow(/^cluster\.yaml:\d+:\d+: /);
});

test("the message stays short, however much is wrong", () => {
  expect(() => parseCluster(smallest + times(200, (n) => `k${n}: 1\n`).join(""))).toThrow(/^(.+\n){50}and 150 more$/);
  expect(errorsIn(`${smallest}    labels: {${"k".repeat(10_000)}: v}`)[0]?.length).toBeLessThan(400);
});
