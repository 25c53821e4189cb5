// Whether the files that a cluster file names are there, and hold what they should.
import { existsSync } from "node:fs";
import { access, constants, stat } from "node:fs/promises";
import { join } from "node:path";
import { hasCode, KeeladmError, messageOf, UsageError } from "../../errors.ts";
import { referencesIn, type Reference } from "../../spec/checks/references.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { findingAt, type Finding } from "../../spec/file-error.ts";
import { sources } from "../../spec/reading/source.ts";
import { resolvePath } from "../../spec/references.ts";

export function referencesOf(cluster: Cluster): Reference[] {
  const isOff = ({ path }: Reference): boolean => path[1] === "metrics" && !cluster.metrics?.enabled;
  return referencesIn(sources.get(cluster)?.value).filter((reference) => !isOff(reference));
}

/** A run may do without these. Where it cannot, it says so before any change: as it logs in, or in its plan. */
export const isReadOnDemand = ({ key, path }: Reference): boolean =>
  ["identityFile", "bundles", "kubeconfig"].includes(key) || path.at(-2) === "sudoPassword";

/** Asks once about a name, however many hosts have it. `check` throws what is wrong. */
export async function checkEach(
  references: readonly Reference[],
  check: (reference: Reference) => Promise<unknown>,
): Promise<Finding[]> {
  const [findings, seen]: [Finding[], Set<string>] = [[], new Set()];
  for (const reference of references) {
    const { key, name, path } = reference;
    if (seen.has(`${key} ${name}`)) continue;
    seen.add(`${key} ${name}`);
    await check(reference).catch((error: unknown) => {
      if (!(error instanceof KeeladmError || (error instanceof Error && "syscall" in error))) throw error;
      // A secret in the environment is the shell's that runs `apply`, which need not be this one.
      findings.push(findingAt(path, `: ${error.message}`, { warns: key === "fromEnv" }));
    });
  }
  return findings;
}

/** It reads nothing, so a pipe keeps its content. */
export async function requirePresent({ key, name }: Reference, directory: string): Promise<void> {
  const path = resolvePath(name, directory);
  // With only its public half on disk, ssh takes a key from the agent.
  if (key === "fromEnv" || (key === "identityFile" && existsSync(`${path}.pub`))) return;
  await access(path, constants.R_OK).catch((cause: unknown) => {
    if (!hasCode(cause, "ENOENT")) throw new UsageError(`cannot read ${path}: ${messageOf(cause)}`, { cause });
    throw new UsageError(`${path} does not exist${key === "chart" ? "; a chart's name needs repo beside it" : ""}`);
  });
  if (!(await stat(path)).isDirectory() || key === "manifests") return;
  if (key !== "chart") throw new UsageError(`${path} is a folder, and not a file`);
  if (!existsSync(join(path, "Chart.yaml"))) throw new UsageError(`${path} is no chart, since it has no Chart.yaml`);
}
