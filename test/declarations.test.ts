import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import * as library from "../src/index.ts";

const { types, default: entry } = manifest.exports["."];
const dependencies = Object.keys(manifest.dependencies);

const packagesImportedBy = (paths) =>
  new Set(
    paths
      .flatMap((path) => [
        ...readFileSync(path, "utf8").matchAll(/(?:^import |from |import\()"((?:@[\w-]+\/)?\w[\w.-]*)["/]/gm),
      ])
      .map(([, name]) => name),
  );

/** Inside the package, its own name leads to what was built. */
const node = (program, ...flags) =>
  execFileSync(process.execPath, [...flags, "--input-type=module", "-e", program], { encoding: "utf8" });

test("the built library exports what its source does", () => {
  const names = JSON.parse(node('console.log(JSON.stringify(Object.keys(await import("keeladm"))))'));
  expect(new Set(names)).toEqual(new Set(Object.keys(library)));
});

test("the packages that it imports are its dependencies, no more and no fewer", () => {
  const folder = join(dirname(entry), "chunks");
  const chunks = readdirSync(folder).flatMap((name) => (name.endsWith(".js") ? join(folder, name) : []));
  expect(packagesImportedBy([entry, ...chunks])).toEqual(new Set(dependencies));
});

test("its declarations compile, and need no package that a user lacks", () => {
  const options = ["--ignoreConfig", "--noEmit", "--strict", "--module", "nodenext", "--types", "node", "--listFiles"];
  const { status, stdout } = spawnSync("node_modules/.bin/tsc", [...options, types], { encoding: "utf8" });
  expect(stdout.match(/.*error TS.*/g)).toBeNull();
  expect(status).toBe(0);
  const own = stdout.split("\n").filter((path) => path.includes("dist/types/"));
  expect(own.length).toBeGreaterThan(1);
  const typedByThemselves = dependencies.filter((name) => !manifest.devDependencies[`@types/${name}`]);
  expect(typedByThemselves).toEqual(expect.arrayContaining([...packagesImportedBy(own)]));
});

test("a stack trace names the line of TypeScript", () => {
  const program = 'await (await import("keeladm")).loadCluster("absent.yaml").catch(({ stack }) => console.log(stack))';
  const [, path, line] = /\bat .*\/(src\/[\w/-]+\.ts):(\d+)/.exec(node(program, "--enable-source-maps"));
  expect(readFileSync(path, "utf8").split("\n")[line - 1]).toMatch(/new \w+Error\(/);
});
