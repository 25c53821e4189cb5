import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import released from "../../released-interface.json" with { type: "json" };
import { start, succeeding } from "./cli.ts";
import { cachedFolder, online } from "./machine.ts";

/** Why the last release cannot be built, if it cannot. In CI that is a failure. */
export function whyNoRelease() {
  if (spawnSync("git", ["cat-file", "-e", `${released.commit}^{commit}`]).status === 0) return undefined;
  const reason = `this checkout's history lacks ${released.commit}`;
  if (process.env.CI === "true") throw new Error(reason);
  return reason;
}

/** The path of the last release's command line, built from this repository's history. */
export async function releasedProgram() {
  const folder = await cachedFolder(`release-${released.commit}`, async (draft) => {
    execFileSync("bash", ["-eo", "pipefail", "-c", 'git archive "$0" | tar -xC "$1"', released.commit, draft]);
    await succeeding(start("npm", ["run", "setup"], { cwd: draft, within: online }).done);
  });
  return join(folder, "dist/cli/keeladm.js");
}
