import { open, type FileHandle } from "node:fs/promises";
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { Header } from "tar/header";
import { Pax } from "tar/pax";
import { KeeladmError } from "./errors.ts";
import { openToWrite } from "./open-to-write.ts";

const blockBytes = 512;
const chunkBytes = 256 * 1024;

export interface TarOptions {
  readonly signal?: AbortSignal | undefined;
  readonly gzip?: boolean;
  /** Of the archive, if it is new. */
  readonly mode?: number;
}

/** Archives `names`, which are files and folders in `folder`, in that order. A link of either kind is stored as its file. */
export async function writeTar(
  path: string,
  folder: string,
  names: readonly string[],
  { signal, gzip, mode }: TarOptions = {},
): Promise<void> {
  // Every command that reads a host loads this file, and few of them pack or unpack.
  const { Pack } = await import("tar/pack");
  const file = await openToWrite(path, { mode, flush: true });
  const pack = new Pack({
    cwd: folder,
    follow: true,
    portable: true,
    strict: true,
    maxReadSize: chunkBytes,
    // The package has no option like --hard-dereference, and goes by this count.
    filter: (_name, stat) => Boolean(Object.assign(stat, { nlink: 1 })),
  });
  for (const name of names) pack.add(name);
  pack.end();
  // The package's own gzip does not wait for a slow disk.
  await (gzip ? pipeline(pack, createGzip(), file, { signal }) : pipeline(pack, file, { signal }));
}

/** Unpacks the chosen regular files, and nothing else, from an archive that may be compressed. Returns their names. */
export async function extractChosen(
  archive: AsyncIterable<Uint8Array>,
  folder: string,
  isChosen: (name: string) => boolean,
  signal?: AbortSignal,
): Promise<string[]> {
  const { UnpackSync } = await import("tar/unpack");
  const found: string[] = [];
  // The other one goes on writing after a failure, into a folder that its caller is removing.
  const unpack = new UnpackSync({
    cwd: folder,
    strict: true,
    preserveOwner: false,
    filter: (name, entry) => isChosen(name) && "type" in entry && entry.type === "File",
    onReadEntry: (entry) => found.push(entry.path),
  });
  await pipeline(Readable.from(archive, { objectMode: false }), unpack as unknown as Writable, { signal }).catch(
    (error: unknown) => {
      // This closes the file that it was writing.
      unpack.on("error", () => {}).end();
      throw error;
    },
  );
  return found;
}

export function requireFiles(names: readonly string[], found: readonly string[]): void {
  const missing = [...new Set(names)].filter((name) => !found.includes(name));
  if (missing.length > 0) throw new KeeladmError(`it does not hold ${missing.join(", ")} as a file`);
}

/** One file of an archive that is made as it is sent. `content` must have `size` bytes. Only its owner may read it. */
export async function* tarEntry(
  { name, size, time }: { readonly name: string; readonly size: number; readonly time: Date },
  content: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  const header = Buffer.alloc(blockBytes);
  new Header({ path: name, type: "File", size, mode: 0o600, uid: 0, gid: 0, mtime: time }).encode(header);
  yield header;
  yield* content;
  yield Buffer.alloc((blockBytes - (size % blockBytes)) % blockBytes);
}

export const tarEnd = (): Buffer => Buffer.alloc(2 * blockBytes);

/** Streams one regular file of an uncompressed archive. Of the other members, only the headers are read. */
export function readMember(path: string, name: string): Readable {
  async function* chunks(): AsyncGenerator<Buffer> {
    const file = await open(path);
    try {
      const member = (await membersOf(file)).get(name);
      if (!member) throw new KeeladmError(`it does not hold ${name}`);
      if (!member.isFile) throw new KeeladmError(`${name} is not a file`);
      const { start, size } = member;
      if (size > 0)
        yield* file.createReadStream({ start, end: start + size - 1, highWaterMark: chunkBytes, autoClose: false });
    } finally {
      await file.close();
    }
  }
  return Readable.from(chunks(), { objectMode: false });
}

interface Member {
  readonly isFile: boolean;
  readonly start: number;
  readonly size: number;
}

/** The package's parser cannot seek, so this steps from header to header. As in GNU tar, the last of one name counts. */
async function membersOf(file: FileHandle): Promise<Map<string, Member>> {
  const { size: fileSize } = await file.stat();
  const read = async (position: number, bytes: number): Promise<Buffer> =>
    (await file.read(Buffer.alloc(bytes), 0, bytes, position)).buffer;
  const members = new Map<string, Member>();
  /** What a header of GNU's or of pax says of the next member: a long name, or a size of 8 GiB or more. */
  let extension: Pax | undefined;
  for (let offset = 0; offset < fileSize;) {
    const header = headerIn(await read(offset, blockBytes), extension);
    if (header?.nullBlock) break;
    if (!header?.cksumValid)
      throw new KeeladmError(offset === 0 ? "it is not an uncompressed tar" : `it has no header at byte ${offset}`);
    const { type, path = "", size = 0 } = header;
    const start = offset + blockBytes;
    if (start + size > fileSize) throw new KeeladmError(`it ends in the middle of ${path}`);
    if (type === "ExtendedHeader" || type === "NextFileHasLongPath") {
      const text = String(await read(start, Math.min(size, chunkBytes)));
      extension = type === "ExtendedHeader" ? Pax.parse(text) : new Pax({ path: text.split("\0")[0] });
    } else {
      members.set(extension?.path ?? path, { isFile: type === "File", start, size });
      extension = undefined;
    }
    offset = start + Math.ceil(size / blockBytes) * blockBytes;
  }
  return members;
}

function headerIn(block: Buffer, extension: Pax | undefined): Header | undefined {
  try {
    return new Header(block, 0, extension);
  } catch {
    return undefined;
  }
}
