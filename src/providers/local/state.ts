import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { unlessMissing } from "../../errors.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";

/** What one cluster has on this machine. It is saved before anything that it describes is made, so `down` finds all. */
export interface LocalState {
  /** Keeps the names of containers and cgroups apart from those of a namesake under another home folder. */
  readonly id: string;
  /** The N of 198.18.N.0/24. */
  readonly subnet: number;
  readonly hosts: readonly LocalHost[];
}

export interface LocalHost {
  readonly name: string;
  readonly pool: string;
  /** The last number of its address. */
  readonly number: number;
  /** Not in version 1, whose hosts are all containers. */
  readonly vm?: boolean;
}

const formatVersion = 2;

export const clusterFolder = (home: string, name: string): string => join(home, "clusters", name);

export async function readState(folder: string): Promise<LocalState | undefined> {
  const path = join(folder, "state.json");
  const text = await unlessMissing(readFile(path, "utf8"));
  return text === undefined ? undefined : decodeRecord<LocalState>(text, path, formatVersion);
}

export async function saveState(folder: string, state: LocalState): Promise<void> {
  await writeFileAtomic(join(folder, "state.json"), encodeRecord(state, formatVersion));
}

export async function localClusterNames(home: string): Promise<string[]> {
  const entries = (await unlessMissing(readdir(join(home, "clusters"), { withFileTypes: true }))) ?? [];
  return entries.flatMap((entry) => (entry.isDirectory() ? [entry.name] : [])).sort();
}
