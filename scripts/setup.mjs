// Brings a checkout to where it can run: installs the npm packages if they are missing or stale, and builds.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, realpathSync, statSync, unlinkSync } from "node:fs";
import { join } from "node:path";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
// The npm that runs this hands down where it is installing, which is not where these packages belong.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_config_(global|location|\w*prefix)$/i.test(name)),
);
// Standard output is left to the command that follows.
const run = (program, ...args) => execFileSync(program, args, { env, stdio: ["ignore", process.stderr, "inherit"] });

if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  run(
    "npm",
    "ci",

    "--include=dev",
    "--ignore-scripts",
    "--no-audit",
    "--no-fund",
  );
}
run(process.execPath, "scripts/build.mjs");

// To install a git URL globally, npm prepares a temporary clone, and by mistake does that globally too: it installs no
// dependencies, and puts a link to the clone where the package is about to be unpacked.
// That would also lose the dependencies that npm is unpacking there meanwhile. It unpacks a package that bundles any before
// all others, which is why package.json bundles one small one.
const installed = join(process.env.npm_config_global_prefix ?? "", "lib/node_modules/keeladm");
if (/git-clone\w+$/.test(process.cwd()) && existsSync(installed) && realpathSync(installed) === process.cwd()) {
  unlinkSync(installed);
  mkdirSync(installed);
}
