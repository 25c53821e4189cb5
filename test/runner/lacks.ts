import { spawnSync } from "node:child_process";
import { isInstalled } from "../../src/clients/host/tools.ts";

function whyNoRoot() {
  if (process.platform !== "linux") return "this is not Linux";
  if (process.getuid() !== 0) return "this user is not root";
  if (spawnSync("unshare", ["--net", "--mount", "true"]).status !== 0) return "root may not make namespaces here";
  return undefined;
}

/** What some tests need and cannot install, each with the reason if this machine lacks it. */
export async function machineLacks() {
  return {
    root: whyNoRoot(),
    micromamba: (await isInstalled("micromamba"))
      ? undefined
      : "micromamba, which fetches Kubernetes, is not installed",
  };
}
