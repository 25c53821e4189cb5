import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { sha256 } from "../clients/host/files.ts";
import type { ConvergeOptions } from "../engine/converge.ts";
import type { Driver } from "../engine/driver.ts";
import type { RunOptions } from "../engine/events.ts";
import type { Session } from "../engine/session.ts";
import { desiredAddons } from "../resources/addons/resource.ts";
import { desiredBackups } from "../resources/backups/resource.ts";
import type { DesiredState } from "../resources/cluster.ts";
import { readPoolContents } from "../resources/files/pool-contents.ts";
import type { DesiredHosting } from "../resources/hosted/objects/wanted.ts";
import type { Cluster } from "../spec/cluster.ts";
import { formatProblem } from "../spec/file-error.ts";
import { hostedOf } from "../spec/resolve.ts";
import { checkBeforeRun, locateFailure } from "./inputs/check.ts";
import { inChangingSession } from "./session.ts";

/** A bundle that nodes run, which the package ships beside the command line. */
const readBundle = (name: "#agent" | "#backups" | "#pool-agent" | "#sidecar" | "#upkeep"): Promise<string> =>
  readFile(createRequire(import.meta.url).resolve(name), "utf8");

export async function desiredHosting(cluster: Cluster): Promise<DesiredHosting> {
  return {
    hostedPrograms: hostedOf(cluster) && { sidecar: await readBundle("#sidecar"), upkeep: await readBundle("#upkeep") },
    backups: await desiredBackups(cluster),
    contents: await readPoolContents(cluster),
  };
}

/** Reads what the file names for its nodes. That is enough for a rescue. */
export async function desiredNodes(cluster: Cluster, { newUid }: Session): Promise<DesiredState> {
  return {
    newUid,
    startedAt: Date.now(),
    prune: false,
    agentSource: await readBundle("#agent"),
    backupsSource: await readBundle("#backups"),
    ...(await desiredHosting(cluster)),
  };
}

/** For `plan` and `apply`, which refuse what `validate` does before they reach any host. */
export async function inCheckedSession<T>(
  cluster: Cluster,
  options: RunOptions & ConvergeOptions,
  prune: boolean,
  work: (driver: Driver, session: Session, desired: DesiredState) => Promise<T>,
): Promise<T> {
  for (const warning of await checkBeforeRun(cluster, options.signal))
    options.onProgress?.({ type: "warning", text: formatProblem(warning) });
  return inChangingSession(cluster, options, async (driver, session) => {
    const desired = await desiredCluster(cluster, session, prune).catch((error: unknown) =>
      locateFailure(error, cluster, session.signal),
    );
    return work(driver, session, desired);
  });
}

async function desiredCluster(cluster: Cluster, session: Session, prune: boolean): Promise<DesiredState> {
  const poolAgent = cluster.pools.some(({ selfJoin }) => selfJoin) ? await readBundle("#pool-agent") : "";
  const extras = { addons: await desiredAddons(cluster), poolAgent };
  return { ...(await desiredNodes(cluster, session)), prune, extras };
}

/** All that a plan is made from but the cluster. It has no path of this machine, so that a plan can be applied on another. */
export async function inputsOf(
  { directory: _directory, warnings: _warnings, ...file }: Cluster,
  { agentSource, backupsSource, backups, contents, extras, hostedPrograms }: DesiredState,
  { supply }: Pick<Session, "supply">,
): Promise<unknown> {
  const pools = [...contents.values()].map(({ files, hooks, proxy, registries = [] }) => ({
    files: files.map(({ path, sha256: hash }) => [path, hash]),
    hooks: hooks.map(({ content }) => sha256(content)),
    proxy,
    registries: registries.map(({ ca, ...access }) => ({ ...access, ca: ca?.pem })),
  }));
  return {
    file,
    pools,
    bundles: (await supply.bundles()).map((bundle) => ("parts" in bundle ? bundle.parts : "unreadable")),
    agentSource,
    backupsSource,
    backups,
    hostedPrograms,
    poolAgent: extras?.poolAgent,
    addons: extras?.addons.wanted.map(({ digest }) => digest),
  };
}
