import { sha256, writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { nodePaths } from "../../node/paths.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";
import listPlacedText from "./list-placed.sh";

export interface PlacedEntry {
  readonly path: string;
  readonly mode: number;
  /** Empty until the file has been written and its units have restarted. */
  readonly sha256: string;
  /** Units that restart when it changes or goes, if they run. */
  readonly restart: readonly string[];
  /** The unit that the file is, where it asks to be enabled. */
  readonly enables?: string | undefined;
}

/** A file that the user's cluster file puts on a host. */
export interface PlacedFile extends PlacedEntry {
  readonly content: string | Uint8Array;
}

/** What a host has of such files. */
export interface Placed {
  readonly entries: readonly PlacedEntry[];
  /** Of what is on its disk now. */
  readonly hashes: ReadonlyMap<string, string>;
}

export const nothingPlaced: Placed = { entries: [], hashes: new Map() };

/** A unit's file or drop-in restarts that unit without being told to. */
export function placedFile(
  { path, content, mode = 0o644 }: HostFile<string | Uint8Array>,
  restart: readonly string[] = [],
): PlacedFile {
  const [, unit, dropIn] =
    /^\/etc\/systemd\/system\/([^/]*[^/@]\.(?:service|socket|timer|path|mount))(\.d\/[^/]+\.conf)?$/.exec(path) ?? [];
  const enables = unit && !dropIn && /^\[Install\]/m.test(Buffer.from(content).toString()) ? unit : undefined;
  return {
    path,
    content,
    mode,
    sha256: sha256(content),
    restart: [...new Set([...restart, ...(unit ? [unit] : [])])],
    enables,
  };
}

/** Prints the record, and then what `sha256sum` says of its paths, which need no escaping in JSON. */
export const listPlacedScript: string = shell(listPlacedText, { placed_record: nodePaths.placed });

export function parsePlaced(output: string, label: string): Placed {
  if (output.trim() === "") return nothingPlaced;
  const sum = /^([0-9a-f]{64}) {2}(.*)$/gm;
  const { files } = decodeRecord<{ files: PlacedEntry[] }>(output.replace(sum, ""), `${nodePaths.placed} on ${label}`);
  return { entries: files, hashes: new Map([...output.matchAll(sum)].map(([, hash = "", path = ""]) => [path, hash])) };
}

export interface FileChanges {
  readonly written: readonly PlacedFile[];
  readonly withdrawn: readonly PlacedEntry[];
  readonly restarted: readonly string[];
}

export function fileChanges(wanted: readonly PlacedFile[], { entries, hashes }: Placed): FileChanges {
  const recorded = new Map(entries.map((entry) => [entry.path, entry]));
  const written = wanted.filter(({ path, mode, sha256: hash }) => {
    const entry = recorded.get(path);
    return entry?.sha256 !== hash || entry.mode !== mode || hashes.get(path) !== hash;
  });
  const paths = new Set(wanted.map(({ path }) => path));
  const withdrawn = entries.filter(({ path }) => !paths.has(path));
  return { written, withdrawn, restarted: [...new Set([...written, ...withdrawn].flatMap(({ restart }) => restart))] };
}

const keepScript = `
for path; do [[ ! -e $path ]] || { mkdir -p "${nodePaths.displaced}\${path%/*}" && cp -aT -- "$path" "${nodePaths.displaced}$path"; }; done`;

// The kept copy stays until the record has been rewritten, so that a second try does not remove what the first put back.
const withdrawScript = `
for path; do
  if [[ -e ${nodePaths.displaced}$path ]]; then cp -aT --remove-destination -- "${nodePaths.displaced}$path" "$path"; else rm -f -- "$path"; fi
done`;

const disableScript = `
for unit; do systemctl disable --quiet "$unit" 2>/dev/null || true; ! systemctl is-active --quiet "$unit" || systemctl stop "$unit"; done`;

const restartScript = `
systemctl daemon-reload
for unit; do ! systemctl is-active --quiet "$unit" || systemctl restart "$unit"; done`;

const recordOf = (entries: readonly PlacedEntry[]): HostFile => ({
  path: nodePaths.placed,
  content: encodeRecord({
    files: entries.map(({ path, mode, sha256: hash, restart, enables }) => ({
      path,
      mode,
      sha256: hash,
      restart,
      enables,
    })),
  }),
});

const enabledBy = (entries: readonly PlacedEntry[]): string[] => entries.flatMap(({ enables }) => enables ?? []);

/**
 * Makes the host have these files and no longer those that it was given before, and restarts only what they concern.
 * Until `afterUnits` has succeeded too, the files count as not yet placed.
 */
export async function placeFiles(
  host: Host,
  wanted: readonly PlacedFile[],
  afterUnits?: () => Promise<void>,
): Promise<void> {
  const placed = parsePlaced(await run(host, script(listPlacedScript)), host.label);
  const { written, withdrawn, restarted } = fileChanges(wanted, placed);
  if (written.length + withdrawn.length === 0) return;
  const step = async (text: string, args: readonly string[]): Promise<void> => {
    if (args.length > 0) await run(host, exclusively(script(text, ...args)));
  };

  const known = new Set(placed.entries.map(({ path }) => path));
  await step(
    keepScript,
    written.flatMap(({ path }) => (known.has(path) ? [] : path)),
  );
  // A path is on record before it is touched, and counts as done only at the end, so a killed run is finished by the next.
  const touched = new Set([...written, ...withdrawn]);
  const pending = [...wanted, ...withdrawn].map((entry) => (touched.has(entry) ? { ...entry, sha256: "" } : entry));
  await writeFiles(host, [recordOf(pending), ...written]);
  await step(disableScript, enabledBy(withdrawn));
  await step(
    withdrawScript,
    withdrawn.map(({ path }) => path),
  );
  await step(restartScript, restarted);
  await step(`\nsystemctl enable --quiet --now "$@"`, enabledBy(written));
  await afterUnits?.();
  await writeFiles(host, [recordOf(wanted)]);
  await step(
    `\nrm -f -- "$@"`,
    withdrawn.map(({ path }) => nodePaths.displaced + path),
  );
}
