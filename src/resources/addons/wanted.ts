import { readdir, readFile, stat } from "node:fs/promises";
import { join, relative } from "node:path";
import { digestOf, sha256 } from "../../clients/host/files.ts";
import type { Manifest, ObjectName } from "../../clients/kube/objects.ts";
import { KeeladmError, messageOf, UsageError } from "../../errors.ts";
import type { Addon, Cluster, HelmChart } from "../../spec/cluster.ts";
import { stacked } from "../../spec/reading/tree.ts";
import { resolvePath } from "../../spec/references.ts";
import { cniAddon } from "./cni.ts";
import { isRemote } from "./helm.ts";
import { nameOf } from "./objects.ts";
import { readManifests } from "./read-manifests.ts";
import { readValuesFiles } from "./values-files.ts";
import { workloadAddons, type OwnObjects } from "./workloads/charts.ts";
import { cloudAddons } from "./workloads/cloud-charts.ts";

/** An add-on with its local files read. `digest` changes when anything does that it is made from. */
export type WantedAddon = { readonly name: string; readonly digest: string } & (
  { readonly helm: HelmChart } | { readonly objects: readonly Manifest[] } | OwnObjects | { readonly fakeTime: true }
);

/** Those of its manifests. A chart's are Helm's to know. */
export const objectsOf = (addon: WantedAddon): ObjectName[] => ("objects" in addon ? addon.objects.map(nameOf) : []);

/** The network plugin first, then what the cloud and workloads need, and then the file's add-ons in their order. */
export async function readAddons(cluster: Cluster): Promise<WantedAddon[]> {
  const wanted: WantedAddon[] = [];
  const cniFiles = await readValuesFiles(cluster.network.cni.valuesFiles, cluster.directory);
  for (const addon of [
    cniAddon(cluster, cniFiles) ?? [],
    await cloudAddons(cluster),
    await workloadAddons(cluster),
    cluster.addons,
  ].flat()) {
    try {
      wanted.push(await readAddon(addon, cluster.directory));
    } catch (cause) {
      if (cause instanceof KeeladmError) throw cause;
      throw new UsageError(`cannot read the add-on ${addon.name}: ${messageOf(cause)}`, { cause });
    }
  }
  return wanted;
}

async function readAddon(addon: Addon | OwnObjects, directory: string): Promise<WantedAddon> {
  const { name } = addon;
  if ("objects" in addon) return { ...addon, digest: digestOf(addon.objects) };
  if ("manifests" in addon) {
    const objects = await readManifests(resolvePath(addon.manifests, directory));
    return { name, objects, digest: digestOf(objects) };
  }
  const { valuesFiles, ...given } = addon.helm;
  const helm = { ...given, values: stacked(await readValuesFiles(valuesFiles, directory), given.values) };
  const { chart, repo, version, values } = helm;
  if (isRemote(helm)) return { name, helm, digest: digestOf([chart, repo, version, values]) };
  // The path is left out of the digest, since it differs from one operator's machine to the next.
  const path = resolvePath(chart, directory);
  return { name, helm: { ...helm, chart: path }, digest: digestOf([await hashesBelow(path), values]) };
}

async function hashesBelow(root: string, path = root): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [`${sha256(await readFile(path))} ${relative(root, path)}`];
  const hashes: string[] = [];
  for (const name of (await readdir(path)).sort())
    if (name !== ".git") hashes.push(...(await hashesBelow(root, join(path, name))));
  return hashes;
}
