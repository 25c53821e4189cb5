import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { loadCluster, parseCluster } from "../../src/spec/load.ts";
import { complete, smallest, withHosts, withKubernetes } from "./files.ts";

const firstPool = (text: string) => parseCluster(text).pools[0]!;
const controlPlaneTaint = { key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" };

test("the smallest file gets the defaults", () => {
  expect(parseCluster(smallest, { file: "/srv/prod/cluster.yaml" })).toMatchObject({
    name: "prod",
    directory: "/srv/prod",
    kubernetes: { version: "1.34.3", kubeProxy: { enabled: true, mode: "nftables" } },
    network: { cni: { name: "bridge" }, podCIDRs: ["10.244.0.0/16"], serviceCIDRs: ["10.96.0.0/16"] },
    backups: { every: 21_600, keep: 8 },
    pools: [{ name: "control", taints: [], hosts: [{ address: "192.0.2.11", ssh: {} }] }],
    warnings: [],
  });
});

test("ranges are expanded, and ssh settings pass from the file to the pool to the host", () => {
  const hosts = parseCluster(complete).pools.flatMap((pool) => pool.hosts ?? []);
  expect(hosts.map(({ address, name, ssh }) => [address, name, ssh.user, ssh.port, ssh.hostKeys])).toEqual([
    ["192.0.2.11", undefined, "ubuntu", 2222, "strict"],
    ["192.0.2.12", undefined, "ubuntu", 2222, "strict"],
    ["192.0.2.13", undefined, "ubuntu", 2222, "strict"],
    ["db1.example.com", "db-1", "admin", 22, "strict"],
    ["2001:db8::1", undefined, "root", 2022, "strict"],
  ]);
});

test.each([
  ["there are workers", "  - {name: w, role: worker, hosts: [w1]}", [controlPlaneTaint]],
  ["the worker pool is empty", "  - {name: w, role: worker, hosts: []}", []],
  ["they are not schedulable", "    schedulable: no", [controlPlaneTaint]],
  ["they are schedulable", "    schedulable: true\n  - {name: w, role: worker, hosts: [w1]}", []],
])("control planes' taints when %s", (_, rest, taints) => {
  expect(firstPool(smallest + rest).taints).toEqual(taints);
});

describe("reads as the clean file does", () => {
  const json = (indent: string) => JSON.stringify(parse(complete), null, indent);
  test.each([
    ["a BOM", `\uFEFF${complete}`],
    ["CRLF", complete.replaceAll("\n", "\r\n")],
    ["CR", complete.replaceAll("\n", "\r")],
    ["spaces at the ends of lines", complete.replaceAll("\n", "  \n")],
    ["no last line break", complete.trimEnd()],
    ["document markers", `---\n${complete}---\n`],
    ["a YAML 1.1 directive", `%YAML 1.1\n---\n${complete}`],
    ["v1.34.3", complete.replace("1.34.3", "v1.34.3")],
    ["a quoted port", complete.replace("2222", '"2222"')],
    ["a quoted boolean", complete.replace("schedulable: false", 'schedulable: "False"')],
    ["a key with no value", complete.replace("schedulable: false", "schedulable: false\n      labels:")],
    ["JSON on one line", json("")],
    ["JSON with tabs", json("\t")],
    ["JSON from Windows", `\uFEFF${json("    ").replaceAll("\n", "\r\n")}`],
  ])("%s", (_, text) => {
    expect(parseCluster(text)).toStrictEqual(parseCluster(complete));
  });
});

test("an empty key does not hide an inherited setting", () => {
  const text = `${withHosts("[{address: a, name: null, ssh: {user: null}}]")}  ssh: {user: ubuntu}`;
  expect(firstPool(text).hosts).toStrictEqual([{ address: "a", ssh: { user: "ubuntu" } }]);
});

test.each(["<<", "!!merge <<"])("%s merges a mapping, whose keys give way to the ones beside it", (merge) => {
  const text = withHosts(
    `[{address: a, ssh: &s {user: u, port: 1}}, {address: b, ssh: {port: 2, ${merge}: *s}}, {address: c, ssh: *s}]`,
  );
  expect(firstPool(text).hosts?.map(({ ssh }) => `${ssh.user}:${ssh.port}`)).toEqual(["u:1", "u:2", "u:1"]);
});

describe("text stays text", () => {
  test.each(["1.30", "007", "1e3", "0x10", "1_000", "on", "No", "TRUE", "2026-01-01", "12345678901234567890"])(
    "a bare %s",
    (text) => {
      expect(firstPool(`${smallest}    labels: {${text}: ${text}}`).labels).toEqual({ [text]: text });
    },
  );

  test("any flag value", () => {
    const anyText = fc.oneof(fc.string({ unit: "grapheme" }), fc.constantFrom(" a ", "a\nb\n", "${HOME}", "null"));
    fc.assert(
      fc.property(anyText, (value) => {
        const text = withKubernetes(`apiServer: {extraArgs: {flag: ${JSON.stringify(value)}}}`);
        expect(parseCluster(text).kubernetes.apiServer.extraArgs).toEqual({ flag: value });
      }),
      { seed: 1 },
    );
  });

  test("a label with no value is empty", () => {
    expect(firstPool(`${smallest}    labels:\n      gpu:`).labels).toEqual({ gpu: "" });
  });

  test("another program's fields keep YAML's types", () => {
    const text = `${smallest}    kubelet: {configuration: {a: 0.90, b: "1", c: False, d: null, e: .inf, f: [1]}}`;
    expect(firstPool(text).kubelet.configuration).toEqual({ a: 0.9, b: "1", c: false, d: null, e: ".inf", f: [1] });
    const runtime = `${smallest}  runtime: {configuration: {oom_score: +1, metrics: {grpc_histogram: False}}}`;
    expect(firstPool(runtime).runtime.configuration).toEqual({ oom_score: 1, metrics: { grpc_histogram: false } });
    expect(parseCluster(`${smallest}  metrics: {values: {a: 0.90, b: null}}`).metrics.values).toEqual({
      a: 0.9,
      b: null,
    });
  });
});

describe("loadCluster", () => {
  const folder = mkdtempSync(join(tmpdir(), "keeladm-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  const load = (content: string | Uint8Array) => {
    writeFileSync(join(folder, "c.yaml"), content);
    return loadCluster(join(folder, "c.yaml"));
  };

  test("starts relative paths from the file's folder", async () => {
    expect(await load(`\uFEFF${complete}`)).toEqual(parseCluster(complete, { directory: folder }));
  });

  test.each(["utf16le", "latin1"] as const)("names the cause for %s", async (encoding) => {
    await expect(load(Buffer.from(`\uFEFF${complete}`, encoding))).rejects.toThrow("c.yaml:1:1: not UTF-8 text");
  });

  test("takes 1 MiB and not a byte more", async () => {
    expect((await load(smallest.padEnd(2 ** 20, "#"))).name).toBe("prod");
    await expect(load(smallest.padEnd(2 ** 20 + 1, "#"))).rejects.toThrow("1:1: the file is larger than the limit");
  });

  test("says what is wrong with a path", async () => {
    await expect(loadCluster(join(folder, "none"))).rejects.toThrow("none does not exist");
    await expect(loadCluster(folder)).rejects.toThrow(`cannot read ${folder}`);
  });
});
