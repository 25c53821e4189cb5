import { bundledSource, openBundle, partOf, streamOf, verifyBundle, type Bundle } from "../artifacts/bundle-file.ts";
import type { Downloader } from "../artifacts/download.ts";
import { guestImage, guestPackages } from "../artifacts/guest-image.ts";
import { packagedKubernetes, type PackagedKubernetes } from "../artifacts/packaged-kubernetes.ts";
import { packagedOrigin } from "../artifacts/packaged-origin.ts";
import { proxyEnvironment, readProxy } from "../artifacts/proxy.ts";
import { readRegistries } from "../artifacts/registry-access.ts";
import { nodeRecipe, rootImage } from "../artifacts/root-file-system.ts";
import { sourceOf, type Architecture, type Origin, type Source } from "../artifacts/source.ts";
import { upstream, type Release } from "../artifacts/upstream.ts";
import type { Streamed } from "../clients/host/files.ts";
import { thisMachine } from "../clients/host/this-machine.ts";
import { KeeladmError } from "../errors.ts";
import { keeladmHome } from "../home.ts";
import type { IncludedFiles } from "../kubeadm/hardening.ts";
import type { PackagedImages } from "../kubeadm/images.ts";
import { memoized } from "../memoized.ts";
import type { HostImage } from "../providers/local/disk.ts";
import type { GuestImage } from "../providers/local/guest-disk.ts";
import { requireBuildTools } from "../providers/local/requirements.ts";
import type { Cluster } from "../spec/cluster.ts";
import { resolvePath } from "../spec/references.ts";
import { readIncludedFiles } from "../state/included-files.ts";
import { asProblem, type Problem } from "../state/problem.ts";
import type { ArtifactSupply, OsPackagesRequest, SourceRequest } from "./context.ts";

/** Where one run's programs and images come from. Each is fetched or checked once, however many hosts need it. */
export class Supply implements ArtifactSupply {
  readonly #cluster: Cluster;
  readonly #signal: AbortSignal;
  readonly #report: (text: string) => void;

  constructor(cluster: Cluster, signal: AbortSignal, report: (text: string) => void) {
    this.#cluster = cluster;
    this.#signal = signal;
    this.#report = report;
  }

  readonly bundles = memoized<void, Promise<(Bundle | Problem)[]>>(() =>
    Promise.all(
      this.#cluster.artifacts.bundles.map((path) =>
        openBundle(resolvePath(path, this.#cluster.directory), this.#signal).catch(asProblem),
      ),
    ),
  );

  readonly included = memoized<void, Promise<IncludedFiles | Problem>>(() =>
    readIncludedFiles(this.#cluster).catch(asProblem),
  );

  readonly verified = memoized(async (bundle: Bundle): Promise<Bundle> => {
    this.#report(`checking ${bundle.path}`);
    await verifyBundle(bundle, this.#signal);
    return bundle;
  });

  async source({ version, containerd, architecture, bundle, usesPackages }: SourceRequest): Promise<Source> {
    if (bundle) return bundledSource(await this.verified(bundle), containerd);
    if (this.#cluster.artifacts.bundles.length > 0)
      throw new KeeladmError(`no bundle is for ${version} on ${architecture}`);
    const released = (): Promise<Origin> => this.#upstream(JSON.stringify({ architecture, version, containerd }));
    if (!usesPackages) return sourceOf(await released());
    const packaged = await this.#packages(version);
    // Debian has one containerd, so a version that the file names is its project's release.
    const originOf = async (name: string): Promise<Origin> =>
      containerd && name === "containerd" ? released() : packaged;
    return sourceOf({ ...packaged, file: async (name) => (await originOf(name)).file(name) });
  }

  readonly #upstream = memoized((key: string): Promise<Origin> => {
    const { architecture, ...versions } = JSON.parse(key) as Release;
    return this.upstream(architecture, false, versions);
  });

  /** With `refresh`, a cached image is asked for again. */
  async upstream(
    architecture: Architecture,
    refresh: boolean,
    versions: Partial<Pick<Release, "version" | "containerd">> = {},
  ): Promise<Origin> {
    const { kubernetes, artifacts } = this.#cluster;
    const release = { version: kubernetes.version, architecture, mirror: artifacts.mirror, ...versions };
    return upstream(await this.downloader(), release, { registries: await readRegistries(this.#cluster), refresh });
  }

  /** Their names, if the file has them built here. */
  async packagedImages(): Promise<PackagedImages | undefined> {
    const { from, bundles } = this.#cluster.artifacts;
    return from === "packages" && bundles.length === 0 ? (await this.packages()).packagedImages : undefined;
  }

  packages(): Promise<Origin> {
    return this.#packages(this.#cluster.kubernetes.version);
  }

  readonly #packages = memoized(async (version: string): Promise<Origin> =>
    packagedOrigin(await this.downloader(), await this.#packaged(version)),
  );

  async osPackages({ bundle, os, isGuest }: OsPackagesRequest): Promise<Streamed | undefined> {
    const part = bundle && partOf(bundle, "os-packages", os);
    if (part) return streamOf(bundle, part);
    return isGuest ? this.#guestPackages() : undefined;
  }

  readonly #guestPackages = memoized<void, Promise<Streamed>>(async () => guestPackages(await this.downloader()));

  async hostImage(vm: boolean): Promise<HostImage | GuestImage> {
    if (vm) return guestImage(await this.downloader());
    if (this.#cluster.artifacts.from === "packages")
      return (await this.#packaged(this.#cluster.kubernetes.version)).hostImage;
    return rootImage(await this.downloader(), nodeRecipe);
  }

  async environment(): Promise<Record<string, string>> {
    return proxyEnvironment(await readProxy(this.#cluster));
  }

  async downloader(): Promise<Downloader> {
    const machine = thisMachine({ signal: this.#signal, env: await this.environment() });
    return { machine, home: keeladmHome(), report: this.#report, signal: this.#signal };
  }

  readonly #packaged = memoized(async (version: string): Promise<PackagedKubernetes> => {
    await requireBuildTools();
    return packagedKubernetes(await this.downloader(), version);
  });
}
