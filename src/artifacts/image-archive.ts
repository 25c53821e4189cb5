import { createReadStream } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sha256Of } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { writeTar } from "../tar.ts";
import { ownArchitecture } from "./source.ts";

export interface Image {
  readonly names: readonly string[];
  readonly entrypoint?: readonly string[];
  readonly command?: readonly string[];
  /** The folder that holds the image's whole file system. */
  readonly root: string;
}

/** Writes a one-layer image in the format of `docker save`, which containerd imports. */
export async function writeImageArchive(machine: Host, image: Image, archive: string): Promise<void> {
  const work = `${archive}.work`;
  await mkdir(work);
  // With no times in it, an image whose program is unchanged has the same digest at every Kubernetes version.
  // That takes GNU tar: the tar package leaves out access times only together with owners and the mode of /tmp.
  await run(machine, ["tar", "--sort=name", "--mtime=@0", "-C", image.root, "-cf", join(work, "layer.tar"), "."]);
  const digest = await sha256Of(createReadStream(join(work, "layer.tar")));
  const config = {
    architecture: ownArchitecture,
    os: "linux",
    config: { Entrypoint: image.entrypoint, Cmd: image.command, Env: ["PATH=/usr/local/bin"] },
    rootfs: { type: "layers", diff_ids: [`sha256:${digest}`] },
  };
  await writeFile(join(work, "config.json"), JSON.stringify(config));
  await writeFile(
    join(work, "manifest.json"),
    JSON.stringify([{ Config: "config.json", RepoTags: image.names, Layers: ["layer.tar"] }]),
  );
  await writeTar(archive, work, ["manifest.json", "config.json", "layer.tar"]);
  await rm(work, { recursive: true });
}
