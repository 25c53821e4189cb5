import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { createProgram } from "../src/cli/program.ts";
import * as library from "../src/index.ts";

const read = (path) => readFileSync(path, "utf8");
const pages = [
  "README.md",
  "CHANGELOG.md",
  "CONTRIBUTING.md",
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => join("docs", name)),
];
const matchesIn = (pattern) =>
  pages.flatMap((page) => [...read(page).matchAll(pattern)].map(([, found]) => [page, found]));

// hosted-day-two.test.ts makes a cluster with the manual's roles.
test.each(matchesIn(/```yaml\n(?!apiVersion: rbac)([^]*?)```/g))("the cluster file in %s is valid", (_, text) => {
  expect(library.parseCluster(text).warnings).toEqual([]);
});

test("every link between pages leads somewhere", () => {
  const broken = matchesIn(/\]\(((?!http)[^)#]+)/g).filter(
    ([page, target]) => !existsSync(join(dirname(page), target)),
  );
  expect(broken).toEqual([]);
});

test("every key of the file, every command and every function is in the manual", () => {
  const keys = new Set();
  JSON.stringify(library.clusterSchema(), (name, value) => {
    if (name === "properties") for (const key of Object.keys(value)) keys.add(key);
    return value;
  });
  keys.delete("$schema");
  const commands = createProgram("0", new AbortController().signal)
    .commands.map((command) => command.name())
    .filter((name) => name !== "complete");
  const missingFrom = (page, names) => [...names].filter((name) => !new RegExp(`\\b${name}\\b`).test(read(page)));
  expect(missingFrom("docs/cluster-file.md", keys)).toEqual([]);
  expect(missingFrom("docs/commands.md", commands)).toEqual([]);
  expect(missingFrom("docs/library.md", Object.keys(library))).toEqual([]);
});
