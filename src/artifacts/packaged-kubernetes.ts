import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { writeFiles } from "../clients/host/files.ts";
import { script } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import type { PackagedImages } from "../kubeadm/images.ts";
import type { HostImage } from "../providers/local/disk.ts";
import { decodeRecord, encodeRecord } from "../stored.ts";
import { cached, type Builder } from "./cache.ts";
import { fromCondaForge } from "./conda-forge.ts";
import { buildImages, corednsVersion, packagedImagesPath } from "./packaged-images.ts";
import { nameOf, nodeRecipe, rootImage } from "./root-file-system.ts";
import importScript from "./scripts/seed-containerd.sh";
import { nodePrograms } from "./source.ts";

/** Raise this when what is built here changes, so that caches are built again. */
const revision = 2;

/** One version of Kubernetes, built from Debian's and conda-forge's packages. */
export interface PackagedKubernetes {
  readonly hostImage: HostImage;
  /** The folder with `nodePrograms`. */
  readonly programs: string;
  /** The folder of image archives. */
  readonly images: string;
  readonly names: PackagedImages;
}

export async function packagedKubernetes(builder: Builder, version: string): Promise<PackagedKubernetes> {
  const { machine, report } = builder;
  const { root } = await rootImage(builder, nodeRecipe);
  const folder = await cached(builder, `kubernetes-${version}-${nameOf(nodeRecipe)}-${revision}`, async (draft) => {
    report(`building Kubernetes ${version} and its images from packages (once)`);
    const [download, layer, images, seed] = ["download", "layer", "images", "seed"].map((name) =>
      join(draft, name),
    ) as [string, string, string, string];
    const programs = join(await fromCondaForge(machine, download, packagesOf(version), ["--no-deps"]), "bin");
    await Promise.all([mkdir(images), mkdir(seed)]);
    await run(machine, [
      "install",
      "-D",
      "-t",
      join(layer, "usr/local/bin"),
      ...nodePrograms.map((name) => join(programs, name)),
    ]);
    const names = await buildImages(machine, { root, programs, version }, images);
    await writeFiles(machine, [{ path: join(layer, packagedImagesPath), content: encodeRecord(names), mode: 0o644 }]);
    await run(machine, [
      "unshare",
      "--mount",
      "--net",
      "--pid",
      "--kill-child",
      ...script(importScript, root, images, seed),
    ]);
    await rm(download, { recursive: true });
  });
  return {
    hostImage: { layers: [join(folder, "layer"), root], seed: join(folder, "seed") },
    programs: join(folder, "layer/usr/local/bin"),
    images: join(folder, "images"),
    names: decodeRecord(await readFile(join(folder, "layer", packagedImagesPath), "utf8"), folder),
  };
}

const packagesOf = (version: string): string[] => [
  ...["server", "node", "client"].map((part) => `kubernetes-${part}==${version}`),
  `coredns==${corednsVersion}`,
];
