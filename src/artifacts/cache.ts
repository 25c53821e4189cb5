import { existsSync } from "node:fs";
import { chmod, mkdir, rename, statfs } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Host } from "../clients/host/host.ts";
import { tryLock } from "../clients/host/lock.ts";
import { KeeladmError } from "../errors.ts";
import { removeFolder } from "../providers/local/disk.ts";

export interface Builder {
  readonly machine: Host;
  readonly home: string;
  /** Says what is being built, since that takes a while. */
  readonly report: (text: string) => void;
}

const neededGibibytes = 3;

/** Builds a folder once. It gets its name only when complete, and a second process waits for the first. */
export async function cached(
  { machine, home }: Builder,
  name: string,
  build: (folder: string) => Promise<void>,
): Promise<string> {
  const folder = join(home, "cache", name);
  if (existsSync(folder)) return folder;
  await mkdir(dirname(folder), { recursive: true, mode: 0o700 });
  const lock = await tryLock(machine, { path: `${folder}.lock`, holder: `process ${process.pid}`, waitSeconds: 1800 });
  if ("heldBy" in lock) throw new KeeladmError(`${lock.heldBy} has been building ${folder} for half an hour`);
  try {
    if (existsSync(folder)) return folder;
    const draft = `${folder}.part`;
    await removeFolder(machine, draft);
    await requireSpace(dirname(folder));
    await mkdir(draft);
    // Clears a set-group-id bit from above, which every folder of the hosts would inherit.
    await chmod(draft, 0o755);
    await build(draft);
    await rename(draft, folder);
    return folder;
  } finally {
    await lock.release();
  }
}

async function requireSpace(folder: string): Promise<void> {
  const { bavail, bsize } = await statfs(folder);
  const free = (bavail * bsize) / 1024 ** 3;
  if (free >= neededGibibytes) return;
  throw new KeeladmError(
    `${folder} has ${free.toFixed(1)} GiB free, and building local hosts needs ${neededGibibytes}`,
    {
      hint: "Free some space, or point KEELADM_HOME at another disk.",
    },
  );
}
