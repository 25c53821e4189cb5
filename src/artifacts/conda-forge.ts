import { join } from "node:path";
import type { Host } from "../clients/host/host.ts";
import { attempt, lastLines } from "../clients/host/run.ts";
import { isInstalled } from "../clients/host/tools.ts";
import { KeeladmError } from "../errors.ts";

/** Installs packages below `folder`, and returns their prefix. */
export async function fromCondaForge(
  machine: Host,
  folder: string,
  packages: readonly string[],
  flags: readonly string[] = [],
): Promise<string> {
  if (!(await isInstalled("micromamba"))) {
    throw new KeeladmError("building from packages takes some from conda-forge, and micromamba is not installed", {
      hint: "It is a single program: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html",
    });
  }
  const prefix = join(folder, "environment");
  const options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge", ...flags];
  const places = [`--root-prefix=${folder}`, `--prefix=${prefix}`];
  const { status, stderr } = await attempt(machine, ["micromamba", "create", ...options, ...places, ...packages]);
  if (status === 0) return prefix;
  throw new KeeladmError([`cannot get ${packages.join(", ")} from conda-forge`, ...lastLines(stderr, 8)].join("\n"), {
    hint: "`micromamba search -c conda-forge NAME` lists the versions that it has.",
  });
}
