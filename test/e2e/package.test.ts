import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { keeladmWith, start, succeeding } from "./support/cli.ts";
import { online, scratchFolder } from "./support/machine.ts";

const checkout = fileURLToPath(new URL("../..", import.meta.url));
const run = async (cwd, program, ...args) => (await succeeding(start(program, args, { cwd }).done)).stdout;

/** npm alone is online, to fetch the dependencies. What it installs runs sealed. */
async function installed(source) {
  const folder = scratchFolder();
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  await run(folder, ...online, "npm", "install", "--no-audit", "--no-fund", source);
  return folder;
}

/** A repository of the checkout's files as they are now, committed or not. */
async function repository() {
  const folder = scratchFolder();
  const copy =
    'git -C "$0" ls-files -zco --exclude-standard | tar -C "$0" --null --ignore-failed-read -T - -c | tar -x';
  await run(
    folder,
    "bash",
    "-c",
    `${copy} && git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm copy`,
    checkout,
  );
  return folder;
}

async function nodesAfterUp(program, name) {
  onTestFinished(() => keeladmWith().ok("down", "--name", name));
  const { nodes } = JSON.parse(
    await run(scratchFolder(), program, "up", "--from", "packages", "--name", name, "--workers", "0", "-o", "json"),
  );
  return nodes;
}

let tarball, project, prefix;

beforeAll(async () => {
  const packed = scratchFolder();
  const printed = await run(checkout, "npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", packed);
  tarball = join(packed, printed.trim().split("\n").at(-1));
  project = await installed(tarball);
  prefix = scratchFolder();
  const url = `git+${pathToFileURL(await repository()).href}`;
  await run(prefix, ...online, "npm", "install", "--global", "--prefix", prefix, url);
});

async function compileExample() {
  const [example] = /(?<=```ts\n)[^]*?(?=```)/.exec(readFileSync(join(checkout, "docs/library.md"), "utf8"));
  writeFileSync(join(project, "example.ts"), example);
  const options = ["--strict", "--module", "nodenext", "--target", "es2023"];
  const types = ["--typeRoots", join(checkout, "node_modules/@types"), "--types", "node"];
  await run(project, join(checkout, "node_modules/.bin/tsc"), ...options, ...types, "example.ts");
}

describe("the package", () => {
  test("shows npm its dependencies", async () => {
    const { dependencies } = JSON.parse(await run(project, "npm", "ls", "--all", "--json"));
    expect(Object.keys(dependencies.keeladm.dependencies)).toEqual(Object.keys(manifest.dependencies));
  });

  test("has types and a library that need nothing more", async () => {
    await compileExample();
    expect(await start(process.execPath, ["example.js"], { cwd: project }).done).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("cluster.yaml"),
    });
  });

  test("has a working command line and library when installed globally from a git URL", async () => {
    expect(await run(prefix, join(prefix, "bin/keeladm"), "--version")).toContain(manifest.version);
    const program = 'console.log(typeof (await import("keeladm")).apply)';
    expect(await run(join(prefix, "lib"), process.execPath, "--input-type=module", "-e", program)).toBe("function\n");
  });

  test("has a command line that runs where it is unpacked, with no npm and no network", async () => {
    const folder = scratchFolder();
    await run(folder, "tar", "-xzf", tarball);
    const keeladm = join(folder, "keeladm");
    symlinkSync(join(folder, "package/dist/cli/keeladm.js"), keeladm);
    await run(folder, keeladm, "init", "--control-plane", "192.0.2.11");
    expect(await run(folder, keeladm, "validate")).toContain("valid");
  });
});

describe("a cluster", () => {
  const oneReady = [{ name: "control-1", ready: true }];

  test("comes up with keeladm from a git URL", async () => {
    expect(await nodesAfterUp(join(prefix, "bin/keeladm"), "from-git")).toMatchObject(oneReady);
  });

  test("comes up with keeladm from `npm pack`, and the typed library works on it", async () => {
    expect(await nodesAfterUp(join(project, "node_modules/.bin/keeladm"), "from-pack")).toMatchObject(oneReady);
    await compileExample();
    writeFileSync(
      join(project, "cluster.yaml"),
      readFileSync(join(process.env.KEELADM_HOME, "clusters/from-pack/cluster.yaml")),
    );
    expect(await run(project, process.execPath, "example.js")).toContain("control-1 Ready");
  });
});
