import { mkdtempSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { cached } from "../../../src/artifacts/cache.ts";
import { packagedKubernetes } from "../../../src/artifacts/packaged-kubernetes.ts";
import { rootImage } from "../../../src/artifacts/root-file-system.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { keeladmHome } from "../../../src/home.ts";

export const version = "1.34.3";
export const previousVersion = "1.33.4";
export const oldestVersion = "1.32.3";
export const never = new AbortController().signal;

export const report = (text) => process.stderr.write(`${text}\n`);
export const builder = () => ({ machine: thisMachine(), home: keeladmHome(), report });

/** Builds a folder of the package cache once. */
export const cachedFolder = (name, build) => cached(builder(), name, build);

export const packages = (wanted = version) => packagedKubernetes(builder(), wanted);

/** Debian with nothing but systemd and sshd. */
export const bareImage = (suite) => rootImage(builder(), { suite, packages: [], files: [], units: [] });

/** Put before a command that needs this machine's network. apt-get, mmdebstrap and micromamba have it already. */
export const online = ["nsenter", `--net=${process.env.KEELADM_TEST_OUTER_NETWORK}`];

export const scratchFolder = () => mkdtempSync(join(keeladmHome(), "scratch", "files-"));

/** Spares a new home folder the minute that building from packages takes. */
export function withCache(home) {
  symlinkSync(join(keeladmHome(), "cache"), join(home, "cache"));
  return home;
}
