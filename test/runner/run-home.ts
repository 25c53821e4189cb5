import { execFileSync, spawnSync } from "node:child_process";
import {
  closeSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  symlinkSync,
} from "node:fs";
import { join } from "node:path";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { removeFolder } from "../../src/providers/local/disk.ts";
import { LocalHosts } from "../../src/providers/local/local-hosts.ts";
import { localClusterNames } from "../../src/providers/local/state.ts";
import { waitUntilClear } from "../../src/wait.ts";

const never = new AbortController().signal;

/** Locks a folder until the descriptor that this returns is closed, which the kernel does for a killed process too. */
function lock(folder, wait) {
  const descriptor = openSync(folder, "r");
  const [args, options] = [["3"], { stdio: ["ignore", "ignore", "inherit", descriptor] }];
  if (wait) execFileSync("flock", args, options);
  else if (spawnSync("flock", ["--nonblock", ...args], options).status !== 0) {
    closeSync(descriptor);
    return undefined;
  }
  return descriptor;
}

const foldersIn = (parent) =>
  (existsSync(parent) ? readdirSync(parent, { withFileTypes: true }) : [])
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => join(parent, name));

/** All that a run starts inherits its variable, even what has left its session or outlived its parent. */
function processesOf(home) {
  return readdirSync("/proc").filter((pid) => {
    try {
      return (
        /^\d+$/.test(pid) &&
        readFileSync(`/proc/${pid}/environ`, "utf8").split("\0").includes(`KEELADM_TEST_RUN=${home}`)
      );
    } catch {
      // It has ended, or is another user's.
      return false;
    }
  });
}

async function clear(home) {
  // First, or they would go on making hosts.
  const survivors = async () => {
    const pids = processesOf(home);
    if (pids.length === 0) return undefined;
    spawnSync("sh", ["-c", 'kill -KILL "$@"', "sh", ...pids]);
    return `${pids.join(", ")} still run`;
  };
  await waitUntilClear(survivors, {
    what: `the processes of ${home} to end`,
    seconds: 60,
    signal: never,
    intervalMs: 100,
  });
  // A test may give keeladm a scratch folder as its home.
  for (const each of [home, ...foldersIn(join(home, "scratch"))])
    for (const name of await localClusterNames(each)) await new LocalHosts(each, name, never).deleteAll();
  await removeFolder(thisMachine(), home);
}

/**
 * Gives a run a home folder of its own, which shares only the cache with the user's, and clears away those of runs that
 * were killed. `env` is for all that the run starts, and `remove` ends that and removes the folder with its clusters.
 */
export async function openRunHome(userHome, report) {
  const parent = join(userHome, "tests");
  for (const folder of [parent, join(userHome, "cache")]) mkdirSync(folder, { recursive: true, mode: 0o700 });
  // No other run may find a folder that is made but not yet locked, or is half removed.
  const inTurn = async (work) => {
    const turn = lock(parent, true);
    try {
      return await work();
    } finally {
      closeSync(turn);
    }
  };
  const [home, held] = await inTurn(async () => {
    for (const other of foldersIn(parent)) {
      const abandoned = lock(other, false);
      if (abandoned === undefined) continue;
      report(`clearing what a killed run left in ${other}`);
      await clear(other).finally(() => closeSync(abandoned));
    }
    const folder = mkdtempSync(`${parent}/`);
    return [folder, lock(folder, true)];
  });
  symlinkSync(join(userHome, "cache"), join(home, "cache"));
  mkdirSync(join(home, "scratch"));
  return {
    home,
    env: { KEELADM_TEST_RUN: home, KEELADM_HOME: home, TMPDIR: join(home, "scratch") },
    remove: () => inTurn(() => clear(home)).finally(() => closeSync(held)),
  };
}
