import { UsageError } from "../../errors.ts";
import { bundle as writeBundle, type BundleOptions } from "../../operations/bundle.ts";
import { formatBytes } from "../../sizes.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { defaultCluster } from "../../spec/load.ts";
import { interactively } from "../interaction.ts";
import { clusterOf, type Invocation } from "../invocation.ts";
import { printResult, table } from "../output.ts";

interface BundleFlags extends Invocation, Pick<BundleOptions, "from"> {
  readonly out: string;
  readonly file?: string | undefined;
  readonly kubernetesVersion?: string | undefined;
  readonly os?: readonly string[] | undefined;
  readonly arch?: BundleOptions["architecture"];
  readonly image?: readonly string[] | undefined;
}

async function clusterFor(flags: BundleFlags): Promise<Cluster> {
  const { file, kubernetesVersion: version } = flags;
  if (file !== undefined) {
    const cluster = await clusterOf(flags);
    return { ...cluster, kubernetes: { ...cluster.kubernetes, version: version ?? cluster.kubernetes.version } };
  }
  if (version === undefined)
    throw new UsageError("name a version with --kubernetes-version, or a cluster file with -f");
  return defaultCluster(version);
}

export async function bundle(flags: BundleFlags): Promise<void> {
  const cluster = await clusterFor(flags);
  const choices = {
    from: flags.from,
    architecture: flags.arch,
    systems: flags.os?.filter((name) => name !== "none"),
    images: flags.image,
  };
  const result = await interactively(flags, (options) => writeBundle(cluster, flags.out, { ...options, ...choices }));
  const { path, kubernetesVersion, architecture, bytes, parts } = result;
  const listing = table(
    parts.map(({ kind, name, version, size }) => [kind, version ? `${name} ${version}` : name, formatBytes(size)]),
  );
  printResult(
    flags.output,
    result,
    () => `${listing}\nWrote ${path}: Kubernetes ${kubernetesVersion} for ${architecture}, ${formatBytes(bytes)}.`,
  );
}
