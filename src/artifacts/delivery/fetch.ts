// A host downloads for itself, and the operator's machine supplies only the checksums.
import { randomUUID } from "node:crypto";
import { writeFiles } from "../../clients/host/files.ts";
import { script, type Argv, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { ConnectionError } from "../../clients/ssh/errors.ts";
import { KeeladmError } from "../../errors.ts";
import { DownloadError, isAnswered, transfer, type Request } from "../download.ts";
import type { Proxy } from "../proxy.ts";
import type { Publication } from "../source.ts";
import type { Spool } from "./spool.ts";

const measureScript = `
stat -c %s -- "$1" && sha256sum <"$1"`;

// ctr does not read the padding at a tar's end, and tar would fail for that.
const archiveScript = `
tar -C "$1" -cf - oci-layout index.json blobs | { "\${@:2}" && cat >/dev/null; }`;

const keyOf = ({ label }: Host, { url }: Request): string => `${label} ${new URL(url).origin}`;

/** Whether a host reaches a server. It is asked once in a run, since a firewall that drops costs seconds each time. */
export class Reach {
  readonly #known = new Map<string, Promise<boolean>>();

  of(host: Host, { server }: Publication, proxy: Proxy | undefined): Promise<boolean> {
    const key = keyOf(host, server);
    const answer = this.#known.get(key) ?? isAnswered(host, { ...server, proxy });
    this.#known.set(key, answer);
    return answer;
  }

  lose(host: Host, { server }: Publication): void {
    this.#known.set(keyOf(host, server), Promise.resolve(false));
  }
}

/** Slower than this, the operator's machine is likely the better way: many hosts may be sharing one link. */
const minBytesPerSecond = 200_000;

/** Runs the command on what the host has downloaded. Returns why not, if it could not download that. */
export async function fetchAndFeed(
  spool: Spool,
  publication: Publication,
  proxy: Proxy | undefined,
  command: (size: number) => Argv,
): Promise<string | undefined> {
  const [{ host }, name] = [spool, randomUUID()];
  const path = `${spool.folder}/${name}`;
  try {
    const fetched = await download(spool, publication, proxy, path).catch((error: unknown) =>
      error instanceof KeeladmError && !(error instanceof ConnectionError) ? error.message : Promise.reject(error),
    );
    if (typeof fetched === "string") return fetched;
    const argv = command(fetched.size);
    if (fetched.isLayout) await run(host, script(archiveScript, path, ...argv), { shownAs: argv });
    else await spool.feed({ name }, argv);
    return undefined;
  } finally {
    await run(host, ["rm", "-rf", "--", path]);
  }
}

/** `path` becomes the file, or the folder of an image's layout. */
async function download(
  { host, room }: Spool,
  publication: Publication,
  proxy: Proxy | undefined,
  path: string,
): Promise<{ size: number; isLayout: boolean }> {
  const { downloads, layout } = await publication.locate();
  if (layout)
    await writeFiles(
      host,
      layout.map((file) => ({ ...file, path: `${path}/${file.path}` })),
    );
  let size = 0;
  for (const { request, sha256 } of downloads) {
    const target = layout ? `${path}/blobs/sha256/${sha256}` : path;
    // To curl, 0 is no limit.
    const maxBytes = Math.max(1, Math.min(request.maxBytes ?? room, room - size));
    await transfer(host, { ...request, proxy, maxBytes, minBytesPerSecond }, target);
    const [bytes, found = ""] = lines(await run(host, script(measureScript, target)));
    if (!found.startsWith(sha256)) throw new DownloadError(request.url, `its SHA-256 is not ${sha256}`, false);
    size += Number(bytes);
  }
  return { size, isLayout: layout !== undefined };
}
