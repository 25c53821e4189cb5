import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { script, type Host } from "../clients/host/host.ts";
import { lines, run } from "../clients/host/run.ts";
import { packagedRepository, type PackagedImages } from "../kubeadm/images.ts";
import { writeImageArchive, type Image } from "./image-archive.ts";
import { sandboxImage } from "./root-files.ts";
import layerScript from "./scripts/make-image-layer.sh";

export const packagedImagesPath = "/opt/keeladm/images.json";
export const corednsVersion = "1.8.4";

interface Recipe extends Omit<Image, "root"> {
  readonly programs: readonly string[];
}

export interface ImageSources {
  readonly root: string;
  /** The folder with Kubernetes' and CoreDNS's programs. */
  readonly programs: string;
  readonly version: string;
}

/** Builds the control plane's images, and busybox to try a cluster with, as archives in `folder`. */
export async function buildImages(
  machine: Host,
  { root, programs, version }: ImageSources,
  folder: string,
): Promise<PackagedImages> {
  const [, etcdVersion] = /Version: (\S+)/.exec(await run(machine, ["chroot", root, "etcd", "--version"])) ?? [];
  const images: PackagedImages = {
    repository: packagedRepository,
    etcdTag: `${etcdVersion}-0`,
    corednsTag: `v${corednsVersion}`,
  };
  const listing = [
    "config",
    "images",
    "list",
    `--kubernetes-version=${version}`,
    `--image-repository=${packagedRepository}`,
  ];
  const kubeadmsPause = lines(await run(machine, [join(programs, "kubeadm"), ...listing])).filter((name) =>
    name.includes("/pause:"),
  );

  const debian = (path: string): string => join(root, "usr", path);
  const named = (name: string, tag: string): string[] => [`${packagedRepository}/${name}:${tag}`];
  const kubernetes = (name: string, ...helpers: string[]): Recipe => ({
    names: named(name, `v${version}`),
    programs: [join(programs, name), ...helpers],
  });
  const recipes: Recipe[] = [
    kubernetes("kube-apiserver"),
    kubernetes("kube-controller-manager"),
    kubernetes("kube-scheduler"),
    kubernetes("kube-proxy", debian("sbin/nft"), debian("sbin/conntrack")),
    {
      names: named("etcd", images.etcdTag),
      programs: ["etcd", "etcdctl", "etcdutl"].map((name) => debian(`bin/${name}`)),
    },
    { names: named("coredns", images.corednsTag), programs: [join(programs, "coredns")], entrypoint: ["coredns"] },
    { names: [sandboxImage, ...kubeadmsPause], programs: [debian("bin/catatonit")], entrypoint: ["catatonit", "-P"] },
    { names: named("busybox", "1"), programs: [debian("bin/busybox")], command: ["sh"] },
  ];
  for (const recipe of recipes) {
    const layer = join(folder, basename(recipe.programs[0] ?? ""));
    await run(machine, ["unshare", "--mount", ...script(layerScript, root, layer, ...recipe.programs)]);
    await writeImageArchive(machine, { ...recipe, root: layer }, `${layer}.tar`);
    await rm(layer, { recursive: true });
  }
  return images;
}
