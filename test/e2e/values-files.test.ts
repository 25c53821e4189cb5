import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { renderChart } from "../../src/resources/addons/helm.ts";
import { readAddons } from "../../src/resources/addons/wanted.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { smallest } from "../spec/files.ts";
import { useHelm } from "./support/charts.ts";
import { start, succeeding } from "./support/cli.ts";
import { never, scratchFolder, version } from "./support/machine.ts";

const directory = scratchFolder();
const chart = join(directory, "echo");

beforeAll(async () => {
  await useHelm();
  mkdirSync(join(chart, "templates"), { recursive: true });
  writeFileSync(join(chart, "Chart.yaml"), "{apiVersion: v2, name: echo, version: 1.0.0}");
  writeFileSync(join(chart, "values.yaml"), "{a: {a: own, b: own}, b: own}");
  writeFileSync(join(chart, "templates/echo.yaml"), "seen: {{ toJson .Values | b64enc }}");
});

const seenIn = (output) => JSON.parse(Buffer.from(/^seen: (.*)/m.exec(output)[1], "base64").toString());

/** The values that a chart sees through keeladm, and when Helm is given the files itself. */
async function seenWith(...texts) {
  const valuesFiles = texts.map((_, index) => join(directory, `${index}.yaml`));
  for (const [index, path] of valuesFiles.entries()) writeFileSync(path, texts[index]);
  const addons = [{ name: "echo", helm: { chart, valuesFiles } }];
  const [{ helm }] = await readAddons(parseCluster(`${smallest}  addons: ${JSON.stringify(addons)}`));
  const flags = valuesFiles.map((path) => `--values=${path}`);
  const { stdout } = await succeeding(start("helm", ["template", chart, ...flags]).done);
  return {
    ours: seenIn(await renderChart({ kubeconfig: "", signal: never }, "echo", helm, version)),
    helms: seenIn(stdout),
  };
}

const listOf = (scalars) => `list:\n${scalars.map((text) => `- ${text}\n`).join("")}`;

test("single values are read as Helm reads them", async () => {
  const words = "y N yes No on OFF true True tRue ~ null NULL nUll 2026-01-01 2026-01-01T10:00:00Z 12:30 1:2:3.5 << =";
  const numbers =
    "0644 089 0o17 0x1F 0XfF 0b11 -0b11 1_000 _1 1.10 1. .5 1e3 e3 . 1e999 1.2.3 +1 -0 12345678901234567890";
  const others = [
    '"yes"',
    "'0644'",
    "!!str 1",
    '!!int "1"',
    "!!binary aGk=",
    "!own x",
    '"\\x85 \\u2028 \\x7f \\uFEFF é"',
  ];
  const { ours, helms } = await seenWith(listOf([...words.split(" "), ...numbers.split(" "), ...others]));
  expect(ours).toEqual(helms);
});

test("and so is whatever looks like a number", async () => {
  const text = fc.string({ unit: fc.constantFrom(...Array.from("00118_.eEbox+-")), minLength: 1, maxLength: 5 });
  // Left out are YAML's own marks, a negative zero, and signs and underscores where no number has them.
  const isOdd = /^-+$|^\.\.\.|^-[0._]+(e|$)|^0b[-+]|(?<!\d)_|_(?!\d)/i;
  const samples = fc.sample(text, { seed: 1, numRuns: 5000 }).filter((each) => !isOdd.test(each));
  const { ours, helms } = await seenWith(listOf(samples.map((each) => `{${JSON.stringify(each)}: ${each} }`)));
  expect(ours).toEqual(helms);
});

test("keys, anchors and several documents are too", async () => {
  const { ours, helms } = await seenWith(
    "on: 1\n010: 2\ntwice: {a: 1}\ntwice: {b: 2}\nempty:\nx: &x {a: 1, b: 1}\nz: &z {b: 2, c: 2}\n" +
      "before: {a: 0, <<: *x}\nafter: {<<: *x, a: 0}\nboth: {<<: [*x, *z]}\n'<<': 1\n---\n# nothing\n---\nx: {c: 3}\n",
  );
  expect(ours).toEqual(helms);
});

test("files are merged as Helm merges them, over each other and over the chart's own values", async () => {
  const key = fc.constantFrom("a", "b", "c");
  const leaf = fc.constantFrom(null, 1, "text", [], [{ a: 1 }]);
  const mappingOf = (inner) => fc.dictionary(key, fc.oneof(leaf, inner));
  const files = fc.array(mappingOf(mappingOf(mappingOf(leaf))), { minLength: 2, maxLength: 3 });
  const property = fc.asyncProperty(files, async (all) => {
    const { ours, helms } = await seenWith(...all.map((values) => stringify(values)));
    expect(ours).toEqual(helms);
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});
