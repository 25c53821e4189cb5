import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

test("each part of the command line that uses the certificate library loads by itself", () => {
  const paths = readdirSync("dist/cli/chunks").map((name) => `dist/cli/chunks/${name}`);
  const users = paths.filter((path) => readFileSync(path, "utf8").includes("SubjectAlternativeNameExtension"));
  expect(users.length).toBeGreaterThan(1);
  expect(users.map((path) => spawnSync(process.execPath, [path]).stderr.toString())).toEqual(users.map(() => ""));
});
