// Brings a checkout to where it can run: installs the npm packages if they are missing or stale, and builds.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
// Standard output is left to the command that follows.
const run = (program, ...args) => execFileSync(program, args, { stdio: ["ignore", process.stderr, "inherit"] });

if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  run("npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
}
run(process.execPath, "scripts/build.mjs");
