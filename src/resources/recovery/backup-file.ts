import { createReadStream } from "node:fs";
import { readFile, stat, statfs } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ageHeader, decrypted } from "../../clients/age.ts";
import { sha256Of } from "../../clients/host/files.ts";
import { inTemporaryFolder } from "../../clients/host/this-machine.ts";
import { hasCode, KeeladmError, messageOf, RefusedError, UsageError } from "../../errors.ts";
import { formatBytes } from "../../sizes.ts";
import { decodeRecord } from "../../stored.ts";
import { extractChosen, requireFiles } from "../../tar.ts";
import { backupLayout, backupMembers, backupVersion, type BackupManifest } from "../etcd/snapshot-manifest.ts";

export interface OpenBackup {
  readonly manifest: BackupManifest;
  /** Where it is unpacked. */
  readonly folder: string;
}

/** A backup, wherever it lies. It is read once. */
export interface BackupSource {
  readonly name: string;
  readonly bytes: number;
  open(): AsyncIterable<Uint8Array>;
}

export interface OpenOptions {
  readonly signal?: AbortSignal | undefined;
  /** age's secret keys, for a backup that is encrypted. */
  readonly identities?: readonly string[] | undefined;
}

async function backupInFile(path: string): Promise<BackupSource> {
  const found = await stat(path).catch((cause: unknown) => {
    const hint = "Give the path of a file, or a name from `keeladm backup list`.";
    throw new UsageError(`cannot read the backup: ${messageOf(cause)}`, { cause, hint });
  });
  return { name: path, bytes: found.size, open: () => createReadStream(path) };
}

/** Unpacks a backup into a private folder, checks every part, and removes the folder when `use` is done. */
export async function withBackup<T>(
  options: OpenOptions,
  from: string | BackupSource,
  use: (backup: OpenBackup) => Promise<T>,
): Promise<T> {
  const source = typeof from === "string" ? await backupInFile(from) : from;
  return inTemporaryFolder(async (folder) => {
    const { bavail, bsize } = await statfs(folder);
    if (bavail * bsize < source.bytes) throw noRoom(source);
    // A store or a host that fails says nothing of the backup.
    let unread: unknown;
    async function* content(): AsyncGenerator<Uint8Array> {
      try {
        yield* source.open();
      } catch (error) {
        throw (unread = error);
      }
    }
    const reading = content();
    const manifest = await plainTextOf(reading, source, options)
      .then((archive) => unpack(archive, folder, options.signal))
      .catch((cause: unknown) => {
        options.signal?.throwIfAborted();
        reading.return(undefined).catch(() => {});
        throw failureOf(source, cause, unread);
      });
    return use({ manifest, folder });
  });
}

const noRoom = ({ name, bytes }: BackupSource): Error =>
  new KeeladmError(`${tmpdir()} has no room to unpack ${name}, which takes ${formatBytes(bytes)} or more`, {
    hint: "Set TMPDIR to a folder on a larger disk.",
  });

function failureOf(source: BackupSource, cause: unknown, unread: unknown): Error {
  if (unread instanceof KeeladmError) return unread;
  if (unread) return new KeeladmError(`cannot read ${source.name}: ${messageOf(unread)}`, { cause: unread });
  if (hasCode(cause, "ENOSPC") || hasCode(cause, "EDQUOT")) return noRoom(source);
  if (cause instanceof RefusedError || cause instanceof UsageError) return cause;
  return new RefusedError(`${source.name} is damaged, or is not a keeladm backup: ${messageOf(cause)}`, { cause });
}

async function plainTextOf(
  content: AsyncGenerator<Uint8Array>,
  { name }: BackupSource,
  { identities = [] }: OpenOptions,
): Promise<AsyncIterable<Uint8Array>> {
  let start = Buffer.alloc(0);
  for (let next; start.length < ageHeader.length && !(next = await content.next()).done;)
    start = Buffer.concat([start, next.value]);
  async function* whole(): AsyncGenerator<Uint8Array> {
    yield start;
    yield* content;
  }
  if (start.toString("latin1", 0, ageHeader.length) !== ageHeader) return whole();
  if (identities.length === 0)
    throw new UsageError(`${name} is encrypted`, { hint: "Give the file with its age key as --identity FILE." });
  const plain = await decrypted(whole(), identities);
  if (plain) return plain;
  throw new UsageError(`${name} is not encrypted to any key in the identity file`, {
    hint: "`age-keygen -y FILE` prints a key's recipient. It must be one that the backup was made for.",
  });
}

/** The manifest says which keys and files count, and may come last. */
const mayBeMember = (name: string): boolean =>
  Object.values<string>(backupLayout).includes(name.split("/")[0] ?? "") && /^[\w/.-]+$/.test(name);

async function unpack(
  archive: AsyncIterable<Uint8Array>,
  folder: string,
  signal?: AbortSignal,
): Promise<BackupManifest> {
  const found = await extractChosen(archive, folder, mayBeMember, signal);
  // First and alone, so that a newer format is reported as that, whatever else has changed in it.
  requireFiles([backupLayout.manifest], found);
  const read = (name: string): Promise<string> => readFile(join(folder, name), "utf8");
  const manifest = decodeRecord<BackupManifest>(await read(backupLayout.manifest), "its manifest", backupVersion);
  requireFiles([backupLayout.checksums, ...backupMembers(manifest)], found);
  const checksums = (await read(backupLayout.checksums)).split("\n");
  for (const name of backupMembers(manifest)) {
    const hash = await sha256Of(createReadStream(join(folder, name), { signal }));
    if (!checksums.includes(`${hash}  ${name}`)) throw new Error(`the checksum of ${name} is wrong`);
  }
  return manifest;
}
