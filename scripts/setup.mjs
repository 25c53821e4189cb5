// Brings a checkout to where it can run: installs the npm packages if they are missing or stale, and builds.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, realpathSync, statSync, unlinkSync } from "node:fs";
import { join } from "node:path";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
// Standard output is left to the command that follows.
const run = (program, ...args) => execFileSync(program, args, { stdio: ["ignore", process.stderr, "inherit"] });

if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  run(
    "npm",
    "ci",
    "--global=false",
    "--location=project",
    `--prefix=${process.cwd()}`,
    "--include=dev",
    "--ignore-scripts",
    "--no-audit",
    "--no-fund",
  );
}
run(process.execPath, "scripts/build.mjs");

// To install a git URL globally, npm prepares a temporary clone, and by mistake does that globally too: it installs no
// dependencies, and puts a link to the clone where the package is about to be unpacked.
const installed = join(process.env.npm_config_global_prefix ?? "", "lib/node_modules/keeladm");
if (/git-clone\w+$/.test(process.cwd()) && existsSync(installed) && realpathSync(installed) === process.cwd()) {
  unlinkSync(installed);
  mkdirSync(installed);
}
