import { createReadStream, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ownArchitecture } from "../../../src/artifacts/source.ts";
import { releaseFile } from "../../../src/artifacts/upstream.ts";
import { sha256Of } from "../../../src/clients/host/files.ts";
import { script } from "../../../src/clients/host/host.ts";
import { run } from "../../../src/clients/host/run.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { containerd2Layer } from "./containerd.ts";
import { scratchFolder, version } from "./machine.ts";
import { serveMirror } from "./mirror.ts";

const packScript = `
tar -c "\${@:2}" | gzip -1 >"$1"`;

/** Puts a release in a mirror's folder. `members` are arguments for tar, or for runc the program's text. */
export async function publishRelease(folder, name, members, containerd?) {
  const { url: path, checksumUrl } = releaseFile(name, {
    version,
    architecture: ownArchitecture,
    mirror: folder,
    containerd,
  });
  mkdirSync(dirname(path), { recursive: true });
  // It may be a link into the cache.
  rmSync(path, { force: true });
  if (name === "runc") writeFileSync(path, members);
  else await run(thisMachine(), script(packScript, path, ...members));
  writeFileSync(checksumUrl, `${await sha256Of(createReadStream(path))}  ${basename(path)}\n`);
}

export const containerdPrograms = ["containerd", "containerd-shim-runc-v2", "ctr"].map((name) => `bin/${name}`);

/** Publishes the containerd of a root file system or a layer, and returns its version. */
export async function publishContainerd(folder, root) {
  const [found] = /\d+\.\d+\.\d+/.exec(await run(thisMachine(), [join(root, "usr/bin/containerd-shim-runc-v2"), "-v"]));
  await publishRelease(folder, "containerd", ["-C", join(root, "usr"), ...containerdPrograms], found);
  return found;
}

/**
 * Serves containerd 2 on loopback, where only keeladm itself needs to reach it. With `spec` in a lab's file, the next
 * `apply` takes its hosts there from Debian's 1.7.
 */
export async function serveContainerd2() {
  const folder = scratchFolder();
  const found = await publishContainerd(folder, await containerd2Layer());
  const { host, stop } = await serveMirror(folder, "127.0.0.1");
  const artifacts = { from: "packages", mirror: `http://${host}` };
  return { version: found, folder, stop, spec: { runtime: { version: found }, artifacts } };
}
