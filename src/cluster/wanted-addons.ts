import { sha256 } from "../clients/host/files.ts";
import { builtFiles, readBuiltFile } from "../faketime/built-files.ts";
import { appName } from "../faketime/names.ts";
import { readAddons, type WantedAddon } from "../resources/addons/wanted.ts";
import type { Cluster } from "../spec/cluster.ts";

/** The fake-time webhook is the last add-on, and changes when keeladm's build of it does. */
export async function wantedAddons(cluster: Cluster): Promise<WantedAddon[]> {
  const addons = await readAddons(cluster);
  if (!cluster.fakeTime.enabled) return addons;
  const digest = sha256(Buffer.concat(builtFiles.map((name) => readBuiltFile(name))));
  return [...addons, { name: appName, digest, fakeTime: true }];
}
