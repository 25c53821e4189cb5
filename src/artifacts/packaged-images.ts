import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { script, type Host } from "../clients/host/host.ts";
import { lines, run } from "../clients/host/run.ts";
import { packagedRepository, type PackagedImages } from "../kubeadm/images.ts";
import { writeImageArchive, type Image } from "./image-archive.ts";
import { sandboxImage } from "./root-files.ts";

export const packagedImagesPath = "/opt/keeladm/images.json";
export const corednsVersion = "1.8.4";

interface Recipe extends Omit<Image, "root"> {
  readonly programs: readonly string[];
}

// The libraries are the root file system's, whatever this machine runs, so ldd is run inside it. It calls
// conda-forge's Go programs static, though they need the loader; `true` brings that in.
const layerScript = `
root=$1 layer=$2 && shift 2
umask 022
mkdir -p "$layer"/{usr/local/bin,etc} && install -d -m 1777 "$layer/tmp"
install -t "$layer/usr/local/bin" -- "$@"
# Without it nft lists tcp as 6, and a kube-proxy that restarts deletes every Service's entry as left over.
install -m 644 -t "$layer/etc" "$root/etc/protocols"
mount --bind "$layer" "$root/mnt"
chroot "$root" bash -c '
  for library in $(ldd /usr/bin/true /mnt/usr/local/bin/* 2>/dev/null | grep -oP "\\s\\K/\\S+" | sort -u); do
    install -D "$library" "/mnt$library"
  done'
if [[ -e $layer/usr/local/bin/busybox ]]; then
  ln -s usr/local/bin "$layer/bin"
  for applet in $(chroot "$layer" /bin/busybox --list | grep -vx busybox); do ln -s busybox "$layer/bin/$applet"; done
fi`;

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
