import { access, chmod, constants, mkdtemp, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { writeBundle, type Content } from "../artifacts/bundle-file.ts";
import { parseImageName } from "../artifacts/image-name.ts";
import { bundledSystems, ownOperatingSystem, writePackageRepository } from "../artifacts/os-packages.ts";
import { nodePrograms, ownArchitecture, runtimeParts, type Architecture, type Origin } from "../artifacts/source.ts";
import { pinnedReleases } from "../artifacts/upstream.ts";
import { inTemporaryFolder, thisMachine } from "../clients/host/this-machine.ts";
import type { RunOptions } from "../engine/events.ts";
import { Supply } from "../engine/supply.ts";
import { messageOf, unlessMissing, UsageError } from "../errors.ts";
import { defaultInitImage } from "../faketime/added-containers.ts";
import { defaultImage } from "../faketime/install.ts";
import {
  clusterConfiguration,
  imageRepositoryOf,
  type ClusterConfiguration,
} from "../kubeadm/cluster-configuration.ts";
import { etcdVersionIn, packagedRepository } from "../kubeadm/images.ts";
import { installObstacle } from "../kubeadm/versions.ts";
import { requireMmdebstrap } from "../providers/local/requirements.ts";
import { chartName, isRemote, pullChart, renderChart, type HelmAccess } from "../resources/addons/helm.ts";
import { imagesIn, imagesOfCalico } from "../resources/addons/images.ts";
import { parseManifests } from "../resources/addons/read-manifests.ts";
import { readAddons } from "../resources/addons/wanted.ts";
import { listImages } from "../resources/runtime/images.ts";
import type { Artifacts, Cluster } from "../spec/cluster.ts";

export interface BundleOptions extends Pick<RunOptions, "signal" | "onProgress"> {
  /** By default, the file's. */
  readonly from?: Artifacts["from"] | undefined;
  /** By default, this machine's. */
  readonly architecture?: Architecture | undefined;
  /** Whose packages go in, as `debian-13`. By default this machine's. With none, hosts use their own package sources. */
  readonly systems?: readonly string[] | undefined;
  /** More images for every node, beyond those that the add-ons name. */
  readonly images?: readonly string[] | undefined;
}

export interface BundleResult {
  readonly path: string;
  readonly bytes: number;
  readonly kubernetesVersion: string;
  readonly architecture: Architecture;
  readonly parts: readonly {
    readonly kind: string;
    readonly name: string;
    /** Of containerd, runc, the CNI plugins and Node, unless they are built from packages. */
    readonly version?: string | undefined;
    readonly size: number;
    readonly sha256: string;
  }[];
}

/** Writes one file with all that the cluster's hosts need. It reaches none of them. */
export async function bundle(cluster: Cluster, path: string, options: BundleOptions = {}): Promise<BundleResult> {
  const {
    from = cluster.artifacts.from,
    architecture = ownArchitecture,
    signal = new AbortController().signal,
  } = options;
  const systems = [...new Set(options.systems ?? [(await ownOperatingSystem()).name])];
  const kubernetesVersion = cluster.kubernetes.version;
  const asked = (options.images ?? []).map((name) => parseImageName(name).full);
  checkRequest(kubernetesVersion, from, architecture, systems);
  await requireWritable(path);
  const fromApt = systems.find((name) => !name.startsWith("rhel-"));
  if (fromApt) await requireMmdebstrap(`fetching the packages of ${fromApt}`, "leave them out with --os none");

  const report = (text: string): void => options.onProgress?.({ type: "note", text });
  const supply = new Supply(cluster, signal, report);
  const [{ machine }, registries] = [await supply.downloader(), await supply.upstream(architecture, true)];
  const origin = from === "packages" ? await supply.packages() : registries;
  const configuration = clusterConfiguration(cluster, origin.packagedImages);
  return inTemporaryFolder(async (folder) => {
    const addons = await gatherAddons(
      cluster,
      { kubeconfig: "", environment: await supply.environment(), signal },
      folder,
    );
    const contents = [...addons.charts];
    for (const name of nodePrograms) contents.push({ kind: "file", name, path: await origin.file(name) });
    const named = new Set(cluster.pools.map(({ runtime }) => runtime.version));
    // The usual containerd comes first, since a pool that names none takes the first.
    for (const name of runtimeParts.filter((part) => part !== "containerd" || named.has(undefined))) {
      const version = from === "packages" ? undefined : pinnedReleases[name];
      contents.push({ kind: "file", name, version, path: await origin.file(name) });
    }
    for (const version of named) {
      if (!version || contents.some((each) => each.name === "containerd" && each.version === version)) continue;
      const release = await supply.upstream(architecture, false, { containerd: version });
      contents.push({ kind: "file", name: "containerd", version, path: await release.file("containerd") });
    }

    const runnable = architecture === ownArchitecture ? origin : await supply.upstream(ownArchitecture, false);
    for (const name of await ownImages(runnable, configuration, signal)) {
      contents.push({ kind: "image", name, path: await origin.image(name) });
      const etcd = etcdVersionIn(/\/etcd:([^/]*)$/.exec(name)?.[1] ?? "");
      if (etcd) contents.push({ kind: "file", name: "etcdutl", path: await origin.etcdutl(etcd) });
    }
    for (const name of new Set([...addons.images, ...asked])) {
      const source = name.startsWith(`${packagedRepository}/`) ? await supply.packages() : registries;
      contents.push({ kind: "extra-image", name, path: await source.image(name) });
    }
    for (const name of systems) {
      report(`fetching the packages of ${name}`);
      contents.push({
        kind: "os-packages",
        name,
        path: await writePackageRepository(machine, name, architecture, folder),
      });
    }
    const imageRepository = imageRepositoryOf(configuration);
    const header = { kubernetesVersion, architecture, imageRepository, packagedImages: origin.packagedImages };
    const { parts } = await writeBundle(path, folder, header, contents, signal);
    const { size: bytes } = await stat(path);
    return { path, bytes, kubernetesVersion, architecture, parts: parts.map(({ member: _member, ...part }) => part) };
  });
}

function checkRequest(
  version: string,
  from: Artifacts["from"],
  architecture: Architecture,
  systems: readonly string[],
): void {
  if (process.platform !== "linux")
    throw new UsageError("a bundle is made on Linux, since only kubeadm can say which images its version needs");
  const obstacle = installObstacle(version);
  if (obstacle) throw new UsageError(obstacle);
  if (from === "packages" && architecture !== ownArchitecture)
    throw new UsageError(`what is built from packages on this machine is ${ownArchitecture}, and not ${architecture}`);
  const unknown = systems.find((name) => !bundledSystems.includes(name));
  if (unknown !== undefined)
    throw new UsageError(`keeladm cannot fetch the packages of ${JSON.stringify(unknown)}`, {
      hint: `Name the hosts' system with --os: ${bundledSystems.join(", ")}, or none.`,
    });
}

/** Before the downloads, and not after. */
async function requireWritable(path: string): Promise<void> {
  if ((await unlessMissing(stat(path)))?.isDirectory()) throw new UsageError(`${path} is a folder; name a file in it`);
  await access(dirname(path), constants.W_OK).catch((cause: unknown) => {
    throw new UsageError(`cannot write ${path}: ${messageOf(cause)}`, { cause });
  });
}

async function ownImages(origin: Origin, configuration: ClusterConfiguration, signal: AbortSignal): Promise<string[]> {
  const kubeadm = await origin.file("kubeadm");
  await chmod(kubeadm, 0o755);
  return listImages(thisMachine({ signal }), kubeadm, configuration);
}

async function gatherAddons(
  cluster: Cluster,
  helmAccess: Omit<HelmAccess, "api">,
  folder: string,
): Promise<{ charts: Content[]; images: string[] }> {
  const [charts, images]: [Content[], string[]] = [
    [],
    cluster.fakeTime.enabled ? [defaultImage, defaultInitImage] : [],
  ];
  for (const addon of await readAddons(cluster)) {
    if ("objects" in addon) images.push(...imagesIn(addon.objects));
    if (!("helm" in addon)) continue;
    const { name, helm } = addon;
    const chart = isRemote(helm)
      ? await pullChart(helmAccess, helm, await mkdtemp(join(folder, "chart-")))
      : helm.chart;
    if (isRemote(helm)) charts.push({ kind: "chart", name: chartName(helm), path: chart });
    const rendered = await renderChart(helmAccess, name, { ...helm, chart }, cluster.kubernetes.version);
    images.push(...imagesIn([...parseManifests(rendered, `the chart of ${name}`)]));
    if (name === "calico" && cluster.network.cni.name === name) images.push(...imagesOfCalico(helm));
  }
  return { charts, images: images.map((image) => parseImageName(image).full) };
}
