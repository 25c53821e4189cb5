// The clusters that `up` has made on this machine.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { lockLocalCluster } from "../../engine/hosts/locks.ts";
import { UsageError } from "../../errors.ts";
import { keeladmHome } from "../../home.ts";
import { LocalHosts } from "../../providers/local/local-hosts.ts";
import { requireLocalHostTools, requireRootOnLinux } from "../../providers/local/requirements.ts";
import { clusterFolder, localClusterNames } from "../../providers/local/state.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { loadCluster } from "../../spec/load.ts";
import { hostedOf } from "../../spec/resolve.ts";

export interface LocalCluster {
  readonly name: string;
  readonly hosts: number;
  readonly running: number;
}

export const localFileOf = (name: string): string => join(clusterFolder(keeladmHome(), name), "cluster.yaml");
export const localKubeconfigPath = (name: string): string => join(clusterFolder(keeladmHome(), name), "kubeconfig");

/** The cluster that `up` made under this name. */
export async function loadLocalCluster(name: string): Promise<Cluster> {
  requireRootOnLinux();
  if (existsSync(localFileOf(name))) return loadCluster(localFileOf(name));
  throw new UsageError(`\`keeladm up\` has made no cluster named ${name}`, {
    hint: "`keeladm list` shows the clusters on this machine.",
  });
}

/** The name of the local cluster that hosts this one, if one does. */
export function hostingNameOf(cluster: Cluster): string | undefined {
  const kubeconfig = hostedOf(cluster)?.kubeconfig;
  return kubeconfig && basename(dirname(kubeconfig));
}

export async function listLocalClusters(signal: AbortSignal): Promise<LocalCluster[]> {
  const home = keeladmHome();
  return Promise.all(
    (await localClusterNames(home)).map(async (name) => {
      const hosts = await new LocalHosts(home, name, signal).list();
      return { name, hosts: hosts.length, running: hosts.filter(({ running }) => running).length };
    }),
  );
}

/** Returns whether there was such a cluster. */
export async function removeLocalCluster(name: string, signal: AbortSignal): Promise<boolean> {
  requireRootOnLinux();
  const hosts = new LocalHosts(keeladmHome(), name, signal);
  if (!existsSync(hosts.folder)) return false;
  await requireLocalHostTools();
  const lock = await lockLocalCluster(hosts.folder);
  await hosts.deleteAll().finally(() => lock.release());
  return true;
}
