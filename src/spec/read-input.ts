import { createReadStream } from "node:fs";
import { hasCode, messageOf, UsageError } from "../errors.ts";

/** Reads a file, or standard input for `-`. It stops, and gives `undefined`, as soon as there is more than `limit`. */
export async function readAtMost(path: string, limit: number, hint?: string): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of (path === "-" ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>) {
      if ((size += chunk.length) > limit) return undefined;
      chunks.push(chunk);
    }
  } catch (cause) {
    if (hasCode(cause, "ENOENT")) throw new UsageError(`${path} does not exist`, { hint });
    throw new UsageError(`cannot read ${displayName(path)}: ${messageOf(cause)}`, { cause });
  }
  return Buffer.concat(chunks);
}

export const displayName = (path: string): string => (path === "-" ? "<stdin>" : path);
