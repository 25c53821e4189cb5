import type { Cluster } from "../spec/cluster.ts";
import { formatProblem } from "../spec/file-error.ts";
import { loadCluster } from "../spec/load.ts";
import { warn, type Format } from "./output.ts";

/** What every command is called with. */
export interface Invocation {
  /** Ctrl-C. */
  readonly signal: AbortSignal;
  readonly output: Format;
  readonly verbose?: boolean | undefined;
  readonly concurrency?: number | undefined;
}

export interface ClusterInvocation extends Invocation {
  readonly file?: string | undefined;
  readonly name?: string | undefined;
}

export function showWarnings(cluster: Cluster): Cluster {
  for (const warning of cluster.warnings) warn(formatProblem(warning));
  return cluster;
}

export async function clusterOf({ file = "cluster.yaml", name }: ClusterInvocation): Promise<Cluster> {
  if (name === undefined) return showWarnings(await loadCluster(file));
  const { loadLocalCluster } = await import("../operations/local/clusters.ts");
  return loadLocalCluster(name);
}
