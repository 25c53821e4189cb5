// A host downloads for itself, and the operator's machine supplies only the checksums.
import { randomUUID } from "node:crypto";
import { writeFiles } from "../../clients/host/files.ts";
import { script, type Argv, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { DownloadError, isAnswered, transfer } from "../download.ts";
import type { Proxy } from "../proxy.ts";
import type { Located, Publication } from "../source.ts";
import type { Spool } from "./spool.ts";

const measureScript = `
stat -c %s -- "$1" && sha256sum <"$1"`;

// ctr does not read the padding at a tar's end, and tar would fail for that.
const archiveScript = `
tar -C "$1" -cf - oci-layout index.json blobs | { "\${@:2}" && cat >/dev/null; }`;

/** Whether a host reaches a server. It is asked once in a run, since a firewall that drops costs seconds each time. */
export class Reach {
  readonly #known = new Map<string, Promise<boolean>>();

  of(host: Host, { server }: Publication, proxy: Proxy | undefined): Promise<boolean> {
    const key = `${host.label} ${server.url}`;
    const answer = this.#known.get(key) ?? isAnswered(host, { ...server, proxy });
    this.#known.set(key, answer);
    return answer;
  }

  lose(host: Host, { server }: Publication): void {
    this.#known.set(`${host.label} ${server.url}`, Promise.resolve(false));
  }
}

/** Runs the command on what the host has downloaded. A `DownloadError` means that the command has not run. */
export async function fetchAndFeed(
  spool: Spool,
  { downloads, layout }: Located,
  proxy: Proxy | undefined,
  command: (size: number) => Argv,
): Promise<void> {
  const [{ host }, name] = [spool, randomUUID()];
  const folder = `${spool.folder}/${name}`;
  try {
    if (layout)
      await writeFiles(
        host,
        layout.map((file) => ({ ...file, path: `${folder}/${file.path}` })),
      );
    let size = 0;
    for (const { request, sha256 } of downloads) {
      const target = layout ? `${folder}/blobs/sha256/${sha256}` : folder;
      await transfer(host, { ...request, proxy }, target);
      const [bytes, found = ""] = lines(await run(host, script(measureScript, target)));
      if (!found.startsWith(sha256)) throw new DownloadError(request.url, `its SHA-256 is not ${sha256}`, false);
      size = Number(bytes);
    }
    const argv = command(size);
    if (layout) await run(host, script(archiveScript, folder, ...argv), { shownAs: argv });
    else await spool.feed({ name }, argv);
  } finally {
    await run(host, ["rm", "-rf", "--", folder]);
  }
}
