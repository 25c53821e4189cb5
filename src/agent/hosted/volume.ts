// Serves a volume to `keeladm restore`. Only who may forward the pod's port gets here.
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { ownArchitecture } from "../../artifacts/source.ts";
import { run } from "../../clients/host/run.ts";
import { thisMachine } from "../../clients/host/this-machine.ts";
import { messageOf } from "../../errors.ts";
import { revisionFlags } from "../../resources/etcd/revision.ts";
import { dataFolderOf, programPaths, volumePort } from "../../resources/hosted/programs.ts";

const [restorer, snapshot] = ["/tmp/etcdutl", join(programPaths.volume, "restore.db")];

/** One that fails leaves nothing, since the present data needs the room. */
async function restore(content: IncomingMessage, query: URLSearchParams): Promise<void> {
  const folder = dataFolderOf(Number(query.get("generation")));
  await mkdir(folder, { mode: 0o700 });
  try {
    await pipeline(content, createWriteStream(snapshot, { mode: 0o600 }));
    const revision = await revisionFlags(thisMachine(), restorer, snapshot, Number(query.get("time")));
    const flags = [`--data-dir=${folder}`, ...revision, ...query.getAll("flag")];
    await run(thisMachine(), [restorer, "snapshot", "restore", snapshot, ...flags]);
  } catch (error) {
    await rm(folder, { recursive: true, force: true });
    throw error;
  } finally {
    await rm(snapshot, { force: true });
  }
}

async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { pathname, searchParams } = new URL(request.url ?? "", "http://pod");
  switch (pathname) {
    case "/architecture":
      return void response.end(ownArchitecture);
    case "/snapshot":
      return pipeline(
        createReadStream(join(programPaths.volume, `${basename(searchParams.get("name") ?? "")}.tar`)),
        response,
      );
    case "/etcdutl":
      await pipeline(request, createWriteStream(restorer, { mode: 0o755 }));
      return void response.end();
    case "/restore":
      await restore(request, searchParams);
      return void response.end();
    default:
      return void response.writeHead(404).end();
  }
}

export function serveVolume(): void {
  createServer({ requestTimeout: 0 }, (request, response) => {
    answer(request, response).catch((error: unknown) =>
      response.headersSent ? response.destroy() : response.writeHead(500).end(messageOf(error)),
    );
  }).listen(volumePort, "127.0.0.1");
}
