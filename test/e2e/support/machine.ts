import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { cached } from "../../../src/artifacts/cache.ts";
import { packagedKubernetes } from "../../../src/artifacts/packaged-kubernetes.ts";
import { rootImage } from "../../../src/artifacts/root-file-system.ts";
import { keeladmHome } from "../../../src/home.ts";
import { thisMachine } from "../../../src/host/this-machine.ts";
import { LocalHosts } from "../../../src/machines/local/local-hosts.ts";
import { installLocalHostTools } from "../../../src/machines/local/requirements.ts";
import { localClusterNames } from "../../../src/machines/local/state.ts";

export const version = "1.34.3";
export const previousVersion = "1.33.4";
export const never = new AbortController().signal;

/** Leaves a test to `npm run test:all`. */
export const slow = { tags: ["slow"] };

const report = (text) => process.stderr.write(`${text}\n`);
export const builder = () => ({ machine: thisMachine(), home: keeladmHome(), report });

/** Builds a folder of the package cache once. */
export const cachedFolder = (name, build) => cached(builder(), name, build);

export const packages = (wanted = version) => packagedKubernetes(builder(), wanted);

/** Debian with nothing but systemd and sshd. */
export const bareImage = (suite) => rootImage(builder(), { suite, packages: [], files: [], units: [] });

/**
 * Installs and builds what real clusters need, and moves this process to a home folder of its own, which shares only
 * the cache with the user's. Returns the function that removes that folder and every cluster in it.
 */
export async function prepareMachine(versions) {
  await installLocalHostTools(thisMachine(), report);
  for (const wanted of versions) await packages(wanted);
  const home = withCache(mkdtempSync(join(keeladmHome(), "test-")));
  mkdirSync(join(home, "scratch"));
  process.env.KEELADM_HOME = home;
  return async () => {
    for (const name of await localClusterNames(home)) await new LocalHosts(home, name, never).deleteAll();
    rmSync(home, { recursive: true });
  };
}

export const scratchFolder = () => mkdtempSync(join(keeladmHome(), "scratch", "files-"));

/** Spares a new home folder the minute that building from packages takes. */
export function withCache(home) {
  symlinkSync(join(keeladmHome(), "cache"), join(home, "cache"));
  return home;
}
