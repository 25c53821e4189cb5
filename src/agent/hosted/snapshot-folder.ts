import { readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { openToWrite } from "../../open-to-write.ts";
import { surplusOf } from "../../resources/backups/schedule.ts";
import { timeInName, timeOfName } from "../../resources/etcd/snapshot-manifest.ts";
import type { UpkeepTask } from "../../resources/hosted/programs.ts";
import type { Log } from "../log.ts";

export interface Saved {
  readonly name: string;
  readonly time: number;
}

/** The volume of a hosted control plane's snapshots. Each is a whole backup, named by its kind and its time. */
export class SnapshotFolder {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  pathOf({ name }: Pick<Saved, "name">): string {
    return join(this.#folder, `${name}.tar`);
  }

  /** The oldest first. */
  async list(kind = ""): Promise<Saved[]> {
    return (await readdir(this.#folder))
      .flatMap((file) => /^(.*Z)\.tar$/.exec(file)?.[1] ?? [])
      .filter((name) => name.startsWith(kind))
      .map((name) => ({ name, time: timeOfName(name) }))
      .sort((a, b) => a.time - b.time);
  }

  /** On a full volume, the oldest scheduled snapshots make room. The newest of them always stays. */
  async save(
    { kind, time, keep }: { kind: UpkeepTask; time: number; keep: number },
    read: () => Promise<AsyncIterable<Uint8Array>>,
    log: Log,
  ): Promise<void> {
    const [saved, draft] = [{ name: `${kind}-${timeInName(time)}`, time }, join(this.#folder, `${kind}.part`)];
    try {
      await pipeline(await read(), await openToWrite(draft, { mode: 0o600, flush: true }));
    } catch (error) {
      await rm(draft, { force: true });
      const [oldest, next] = await this.list("scheduled");
      if ((error as NodeJS.ErrnoException).code !== "ENOSPC" || !oldest || !next) throw error;
      await rm(this.pathOf(oldest));
      log(`the volume is full, so ${oldest.name} was deleted`);
      return this.save({ kind, time, keep }, read, log);
    }
    await rename(draft, this.pathOf(saved));
    log(`saved ${saved.name}`);
    const others = (await this.list(kind)).filter(({ name }) => name !== saved.name);
    for (const old of surplusOf(others, saved, keep)) await rm(this.pathOf(old));
  }
}
