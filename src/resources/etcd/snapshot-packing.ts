import { createHash, type Hash } from "node:crypto";
import { text } from "node:stream/consumers";
import { snapshotTrailerBytes } from "../../clients/etcd/client.ts";
import { sha256 } from "../../clients/host/files.ts";
import type { Argv, Host } from "../../clients/host/host.ts";
import { CommandError, run } from "../../clients/host/run.ts";
import { KeeladmError } from "../../errors.ts";
import { tarEnd, tarEntry } from "../../tar.ts";
import { keyFilesOf, type SnapshotKeys } from "./snapshot-keys.ts";
import { backupLayout } from "./snapshot-manifest.ts";
import type { WholeSnapshot } from "./snapshot-taking.ts";

/** A snapshot as etcd wrote it. */
export interface SnapshotData {
  /** How errors name it. */
  readonly label: string;
  readonly size: number;
  readonly content: AsyncIterable<Buffer>;
}

/** From a snapshot that lies on a host. */
export async function* packBackup(host: Host, { path, keys }: WholeSnapshot): AsyncGenerator<Uint8Array> {
  const size = Number(await run(host, ["stat", "--format=%s", "--", path]));
  yield* packSnapshot({ label: `${path} on ${host.label}`, size, content: outputOf(host, ["cat", "--", path]) }, keys);
}

/** The one way in which a backup is made. It throws before its end unless the snapshot is as etcd wrote it. */
export async function* packSnapshot(data: SnapshotData, keys: SnapshotKeys): AsyncGenerator<Uint8Array> {
  const time = new Date(keys.manifest.createdAt);
  const small = (name: string, content: Buffer): AsyncGenerator<Uint8Array> =>
    tarEntry({ name, size: content.length, time }, [content]);
  const files = keyFilesOf(keys);
  for (const { path: name, content } of files) yield* small(name, content);

  const hash = createHash("sha256");
  yield* tarEntry({ name: backupLayout.snapshot, size: data.size, time }, checkedSnapshot(data, hash));
  const sums = files.map(({ path: name, content }) => `${sha256(content)}  ${name}\n`);
  yield* small(
    backupLayout.checksums,
    Buffer.from(`${sums.join("")}${hash.digest("hex")}  ${backupLayout.snapshot}\n`),
  );
  yield tarEnd();
}

/** All of it goes into `hash`. */
async function* checkedSnapshot({ label, size, content }: SnapshotData, hash: Hash): AsyncGenerator<Buffer> {
  let [unhashed, trailer] = [size - snapshotTrailerBytes, Buffer.alloc(0)];
  for await (const chunk of content) {
    const data = chunk.subarray(0, Math.max(unhashed, 0));
    hash.update(data);
    unhashed -= data.length;
    if (data.length < chunk.length) trailer = Buffer.concat([trailer, chunk.subarray(data.length)]);
    yield chunk;
  }
  if (!hash.copy().digest().equals(trailer))
    throw new KeeladmError(`${label} is damaged: it does not match the checksum that etcd gave it`);
  hash.update(trailer);
}

async function* outputOf(host: Host, argv: Argv): AsyncGenerator<Buffer> {
  const command = await host.start(argv);
  command.stdin.end();
  const ended = Promise.all([command.exited, text(command.stderr)]);
  // It is awaited below, unless the reader leaves first.
  ended.catch(() => {});
  try {
    yield* command.stdout;
    const [status, stderr] = await ended;
    if (status !== 0) throw new CommandError(argv, { status, stdout: "", stderr });
  } finally {
    command.stop();
  }
}
