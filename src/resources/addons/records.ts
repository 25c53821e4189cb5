// The file's add-ons beside the cluster's records of them.
import type { Bundle } from "../../artifacts/bundle-file.ts";
import type { ObjectName } from "../../clients/kube/objects.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import type { AddonRecord } from "../../state/inventory.ts";
import type { Problem } from "../../state/problem.ts";
import { notAmong } from "./objects.ts";
import { objectsOf, type WantedAddon } from "./wanted.ts";

/** What is needed to tell what a change to one add-on does. */
export interface AddonScope {
  readonly wanted: readonly WantedAddon[];
  readonly records: readonly AddonRecord[];
  readonly bundles: readonly (Bundle | Problem)[];
}

export const scopeOf = (wanted: readonly WantedAddon[], { api, bundles = [] }: ClusterState): AddonScope => ({
  wanted,
  records: api?.addons ?? [],
  bundles,
});

export const named = <T extends { readonly name: string }>(
  all: readonly T[],
  { name }: { readonly name: string },
): T | undefined => all.find((each) => each.name === name);

/** What of an installed add-on has left the file: all of it if `wanted` is missing, or else some of its objects. */
export function leftOver(record: AddonRecord, wanted: WantedAddon | undefined): ObjectName[] {
  return notAmong(record.objects, wanted ? objectsOf(wanted) : []);
}

/** Those that have left the file in whole or in part, the last first. */
export const departedAddons = (records: readonly AddonRecord[], wanted: readonly WantedAddon[]): AddonRecord[] =>
  records
    .filter((record) => !named(wanted, record) || leftOver(record, named(wanted, record)).length > 0)
    .sort((a, b) => b.position - a.position);
