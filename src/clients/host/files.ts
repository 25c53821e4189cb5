import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { withSortedKeys } from "../../sorted-keys.ts";
import { script, type Argv, type Host } from "./host.ts";
import { run } from "./run.ts";
import writeScript from "./write-files.sh";

export interface HostFile<Content = string> {
  readonly path: string;
  readonly content: Content;
  /** 0600 unless given. */
  readonly mode?: number;
}

/** Writes the files in order with one command. Each appears whole or not at all. */
export async function writeFiles(host: Host, files: readonly HostFile<string | Uint8Array>[]): Promise<void> {
  const args = files.flatMap(({ path, content, mode = 0o600 }) => [
    path,
    mode.toString(8),
    `${Buffer.byteLength(content)}`,
  ]);
  const input = Buffer.concat(files.map(({ content }) => Buffer.from(content)));
  await run(host, script(writeScript, ...args), { input });
}

/** Bytes of any size, which can be read more than once and are never all in memory. */
export interface Streamed {
  /** Two with the same one have the same bytes. */
  readonly id: string;
  readonly size: number;
  open(): Readable;
}

export async function streamedFile(path: string): Promise<Streamed> {
  return { id: path, size: (await stat(path)).size, open: () => createReadStream(path, { highWaterMark: 256 * 1024 }) };
}

/** Gives the command that writes its input, of a size that is told later, to a file. */
export const writingTo =
  (path: string, mode: number) =>
  (size: number): Argv =>
    script(writeScript, path, mode.toString(8), `${size}`);

export async function upload(host: Host, source: Streamed, path: string, mode: number): Promise<void> {
  await run(host, writingTo(path, mode)(source.size), { input: source.open() });
}

const readScript = `
for path; do base64 -w0 -- "$path"; echo; done`;

/** Reads text files with one command. All must exist. */
export async function readFiles(host: Host, paths: readonly string[]): Promise<HostFile[]> {
  const encoded = (await run(host, script(readScript, ...paths))).split("\n");
  return paths.map((path, index) => ({ path, content: Buffer.from(encoded[index] ?? "", "base64").toString() }));
}

export async function readTextFile(host: Host, path: string): Promise<string> {
  return run(host, ["cat", "--", path]);
}

export function sha256(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}

export const digestOf = (value: unknown): string => sha256(JSON.stringify(value, withSortedKeys));

export async function sha256Of(stream: Readable): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(stream, hash);
  return hash.digest("hex");
}
