// A program that follows the last release's manual keeps working. test/e2e/takeover.test.ts tries what that release stored.

import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createProgram } from "../src/cli/program.ts";
import * as library from "../src/index.ts";
import released from "./released-interface.json" with { type: "json" };

test.each(Object.entries(released.commands))("keeladm %s takes its flags", (words, flags) => {
  const program = createProgram("0", new AbortController().signal);
  const command = words
    .split(" ")
    .reduce((parent, name) => parent.commands.find((each) => each.name() === name), program);
  const taken = command.options.flatMap(({ short, long }) => [short, long]);
  expect(taken).toEqual(expect.arrayContaining(flags.split(" ").filter(Boolean)));
});

test("the library exports its functions and errors", () => {
  expect(Object.keys(library)).toEqual(expect.arrayContaining(released.exports));
});

test("and its types", () => {
  // Inside the package, whose own name then resolves.
  const folder = mkdtempSync("dist/program-");
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "main.ts"), `export type { ${released.types.join(", ")} } from "keeladm";`);
  const options = ["--ignoreConfig", "--noEmit", "--skipLibCheck", "--module", "nodenext", "--types", "node"];
  const { status, stdout } = spawnSync("node_modules/.bin/tsc", [...options, join(folder, "main.ts")], {
    encoding: "utf8",
  });
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
});
