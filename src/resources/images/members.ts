import { createReadStream } from "node:fs";
import { posix } from "node:path";
import type { Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { hasCode, KeeladmError, messageOf, UsageError } from "../../errors.ts";

/** What an image archive holds, without its layers' bytes. */
export interface Members {
  readonly gzip: boolean;
  readonly names: ReadonlySet<string>;
  /** The text of those that may be an index, a manifest or a configuration. */
  readonly documents: ReadonlyMap<string, string>;
}

/** Registries take no larger manifest. */
const documentBytes = 4 * 1024 * 1024;
const allDocumentsBytes = 64 * 1024 * 1024;
const mostMembers = 100_000;

const compressors = { gzip: "1f8b", zstd: "28b52ffd", xz: "fd377a585a00", bzip2: "425a68" };

export const saveHint = "Make one with `docker save -o FILE NAME:TAG`, `podman save` or `skopeo copy`.";

/** Reads the whole file once, so that one which is cut short is refused before any node has a part of it. */
export async function readMembers(path: string, shown: string, signal: AbortSignal | undefined): Promise<Members> {
  const start = (await buffer(createReadStream(path, { end: 5 }))).toString("hex");
  const [compressor] = Object.entries(compressors).find(([, magic]) => start.startsWith(magic)) ?? [];
  if (compressor && compressor !== "gzip")
    throw new UsageError(`${shown} is compressed with ${compressor}, and only gzip is read`, {
      hint: `Unpack it on the way: ${compressor} -dc FILE | keeladm image load -`,
    });

  const { Parser } = await import("tar/parse");
  const [names, documents] = [new Set<string>(), new Map<string, string>()];
  let kept = 0;
  const parser = new Parser({
    strict: true,
    onReadEntry(entry) {
      const [name, chunks]: [string, Buffer[]] = [posix.normalize(entry.path), []];
      names.add(name);
      entry.on("data", (chunk) => {
        const isDocument = chunks.length > 0 || /^\s*[{[]/.test(chunk.toString("latin1", 0, 64));
        if (isDocument && entry.size <= documentBytes) chunks.push(chunk);
      });
      entry.on("end", () => {
        if (chunks.length > 0) documents.set(name, Buffer.concat(chunks).toString());
        kept += documents.get(name)?.length ?? 0;
        if (kept > allDocumentsBytes || names.size > mostMembers)
          parser.abort(new UsageError(`${shown} holds far more files than an image archive does`, { hint: saveHint }));
      });
    },
  });
  const [file, sink] = [createReadStream(path, { highWaterMark: 256 * 1024 }), parser as unknown as Writable];
  try {
    // The package's own gunzip holds all that a chunk expands to.
    await (compressor ? pipeline(file, createGunzip(), sink, { signal }) : pipeline(file, sink, { signal }));
  } catch (cause) {
    signal?.throwIfAborted();
    if (cause instanceof KeeladmError) throw cause;
    if (names.size === 0 && !hasCode(cause, "Z_BUF_ERROR"))
      throw new UsageError(`${shown} is not an image archive, since it is not a tar file`, { cause, hint: saveHint });
    throw new UsageError(`${shown} is damaged or cut short: ${messageOf(cause)}`, { cause });
  }
  return { gzip: compressor !== undefined, names, documents };
}
