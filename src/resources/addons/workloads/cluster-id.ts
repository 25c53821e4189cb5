import { clusterIdOf } from "../../../providers/openstack/tags.ts";
import { cloudAddonNames } from "../../../spec/openstack/settings.ts";
import { stacked } from "../../../spec/reading/tree.ts";
import type { ClusterState } from "../../../state/cluster-state.ts";
import type { WantedAddon } from "../wanted.ts";

/** A rehearsal is remembered by the add-on's object. */
const identified = new WeakMap<WantedAddon, WantedAddon>();

/**
 * Gives the cloud's add-ons the name by which `destroy` finds what they make. No file can know it, and no value may change
 * it. It stays out of the digest, since it is the same for as long as the cluster lives.
 */
export function withClusterId(addon: WantedAddon, { cluster, uid }: ClusterState): WantedAddon {
  if (!("helm" in addon) || uid === undefined) return addon;
  const id = clusterIdOf({ cluster: cluster.name, uid });
  const { cloudController, cinder } = cluster.openstack;
  const own = new Map<string, object | undefined>([
    [cloudAddonNames.cloudController, cloudController && { cluster: { name: id } }],
    [cloudAddonNames.cinder, cinder && { clusterID: id }],
  ]).get(addon.name);
  if (own && !identified.has(addon))
    identified.set(addon, { ...addon, helm: { ...addon.helm, values: stacked(addon.helm.values, { ...own }) } });
  return identified.get(addon) ?? addon;
}
