import { bundledSource, openBundle, partOf, streamOf, verifyBundle, type Bundle } from "../artifacts/bundle-file.ts";
import type { Downloader } from "../artifacts/download.ts";
import { guestImage, guestPackages } from "../artifacts/guest-image.ts";
import { packagedKubernetes, type PackagedKubernetes } from "../artifacts/packaged-kubernetes.ts";
import { packagedOrigin } from "../artifacts/packaged-origin.ts";
import { proxyEnvironment, readProxy } from "../artifacts/proxy.ts";
import { readRegistries } from "../artifacts/registry-access.ts";
import { nodeRecipe, rootImage } from "../artifacts/root-file-system.ts";
import { streamedFrom, type Architecture, type Origin, type Source } from "../artifacts/source.ts";
import { upstream } from "../artifacts/upstream.ts";
import type { Streamed } from "../clients/host/files.ts";
import { thisMachine } from "../clients/host/this-machine.ts";
import { bundleFor, bundlesInUse, usesPackages } from "../cluster/planner/software.ts";
import { KeeladmError, RefusedError } from "../errors.ts";
import { keeladmHome } from "../home.ts";
import { memoized } from "../memoized.ts";
import type { Facts } from "../node/facts.ts";
import type { HostImage } from "../providers/local/disk.ts";
import type { GuestImage } from "../providers/local/guest-disk.ts";
import { requireLocalHostTools } from "../providers/local/requirements.ts";
import type { Cluster } from "../spec/cluster.ts";
import { resolvePath } from "../spec/references.ts";
import type { ReachedNode, Situation } from "../state/cluster-state.ts";
import type { Problem } from "../state/problem.ts";

/** Where one run's programs and images come from. Each is fetched or checked once, however many hosts need it. */
export class Supply {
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
        openBundle(resolvePath(path, this.#cluster.directory), this.#signal).catch((error: unknown): Problem => {
          if (!(error instanceof KeeladmError)) throw error;
          return { message: error.message, hint: error.hint, unsafe: error instanceof RefusedError };
        }),
      ),
    ),
  );

  readonly verified = memoized(async (bundle: Bundle): Promise<Bundle> => {
    this.#report(`checking ${bundle.path}`);
    await verifyBundle(bundle, this.#signal);
    return bundle;
  });

  /** Reads every bundle that the hosts will need, so that a damaged one is refused before any of them changes. */
  async verify(situation: Situation): Promise<void> {
    for (const bundle of bundlesInUse(situation)) await this.verified(bundle);
  }

  async sourceFor(situation: Situation, facts: Facts): Promise<Source> {
    if (this.#cluster.artifacts.bundles.length > 0) {
      const bundle = bundleFor(situation, facts);
      if (!bundle)
        throw new KeeladmError(`no bundle is for ${this.#cluster.kubernetes.version} on ${facts.architecture}`);
      return bundledSource(await this.verified(bundle));
    }
    return streamedFrom(
      await (usesPackages(situation) ? this.packages() : this.#upstream(facts.architecture as Architecture)),
    );
  }

  readonly #upstream = memoized((architecture: Architecture): Promise<Origin> => this.upstream(architecture, false));

  /** With `refresh`, a cached image is asked for again. */
  async upstream(architecture: Architecture, refresh: boolean): Promise<Origin> {
    const { kubernetes, artifacts } = this.#cluster;
    const release = { version: kubernetes.version, architecture, mirror: artifacts.mirror };
    return upstream(await this.downloader(), release, { registries: await readRegistries(this.#cluster), refresh });
  }

  readonly packages = memoized<void, Promise<Origin>>(async () =>
    packagedOrigin(await this.downloader(), await this.#packaged()),
  );

  /** A repository to use in place of the host's own package sources. A local virtual machine can reach none. */
  async osPackages(situation: Situation, { facts, pool }: ReachedNode): Promise<Streamed | undefined> {
    const bundle = bundleFor(situation, facts);
    const part = bundle && partOf(bundle, "os-packages", facts.os.name);
    if (part) return streamOf(bundle, part);
    return pool.local?.vm ? this.#guestPackages() : undefined;
  }

  readonly #guestPackages = memoized<void, Promise<Streamed>>(async () => guestPackages(await this.downloader()));

  async hostImage(vm: boolean): Promise<HostImage | GuestImage> {
    if (vm) return guestImage(await this.downloader());
    if (this.#cluster.artifacts.from === "packages") return (await this.#packaged()).hostImage;
    return rootImage(await this.downloader(), nodeRecipe);
  }

  /** For a program on this machine that downloads. */
  async environment(): Promise<Record<string, string>> {
    return proxyEnvironment(await readProxy(this.#cluster));
  }

  async downloader(): Promise<Downloader> {
    const machine = thisMachine({ signal: this.#signal, env: await this.environment() });
    return { machine, home: keeladmHome(), report: this.#report, signal: this.#signal };
  }

  readonly #packaged = memoized<void, Promise<PackagedKubernetes>>(async () => {
    await requireLocalHostTools();
    return packagedKubernetes(await this.downloader(), this.#cluster.kubernetes.version);
  });
}
