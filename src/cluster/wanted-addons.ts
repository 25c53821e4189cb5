import { readAddons, type WantedAddon } from "../addons/wanted.ts";
import { builtFiles, readBuiltFile } from "../admission/faketime/built-files.ts";
import { appName } from "../admission/faketime/names.ts";
import { sha256 } from "../host/files.ts";
import type { Cluster } from "../spec/cluster.ts";

/** The fake-time webhook is the last add-on, and changes when keeladm's build of it does. */
export async function wantedAddons(cluster: Cluster): Promise<WantedAddon[]> {
  const addons = await readAddons(cluster);
  if (!cluster.fakeTime.enabled) return addons;
  const digest = sha256(Buffer.concat(builtFiles.map((name) => readBuiltFile(name))));
  return [...addons, { name: appName, digest, fakeTime: true }];
}
