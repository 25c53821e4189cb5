import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { groupBy } from "../src/group-by.ts";

/** A folder imports only from those before it. docs/architecture.md has the same list. */
const layers = [
  "spec",
  "kubeadm",
  "clients",
  "policy",
  "faketime",
  "providers",
  "artifacts",
  "node",
  "state",
  "engine",
  "resources",
  "agent",
  "operations",
  "cli",
];

const entries = readdirSync("src", { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
const imports = entries
  .map(({ parentPath, name }) => join(parentPath, name))
  .filter((path) => path.endsWith(".ts") && path !== "src/index.ts")
  .flatMap((path) =>
    [...readFileSync(path, "utf8").matchAll(/(?:from |import\(|module )"(\.[^"]+)"/g)].map(([, target]) =>
      [path, join(dirname(path), target)].map((each) => relative("src", each)),
    ),
  );

/** Of the edges that are left once everything that leads nowhere has been taken away. */
function inCircles(edges) {
  const [sources, targets] = [0, 1].map((side) => new Set(edges.map((edge) => edge[side])));
  const left = edges.filter(([from, to]) => sources.has(to) && targets.has(from));
  return left.length === edges.length ? [...new Set(left.map((edge) => edge.join(" → ")))] : inCircles(left);
}

test("no folder imports from a later one", () => {
  const rank = (path) => layers.indexOf(path.split("/")[0]);
  expect(imports.filter(([from, to]) => rank(to) > rank(from))).toEqual([]);
  expect(entries.filter(({ parentPath }) => parentPath !== "src" && rank(relative("src", parentPath)) < 0)).toEqual([]);
});

test("there is no circle of imports, not even of types", () => {
  expect(inCircles(imports)).toEqual([]);
});

test("nor one of resources", () => {
  const topics = imports.map((edge) => edge.map((path) => /^resources\/([^/]+)\//.exec(path)?.[1]));
  expect(inCircles(topics.filter(([from, to]) => from && to && from !== to))).toEqual([]);
});

test("no folder has thirty files", () => {
  expect(
    [...groupBy(entries, ({ parentPath }) => parentPath)].flatMap(([folder, files]) =>
      files.length >= 30 ? folder : [],
    ),
  ).toEqual([]);
});
