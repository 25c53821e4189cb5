import type { Resource } from "../../engine/resource.ts";
import { KeeladmError } from "../../errors.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { findDrift, type Drift, type Reinstall } from "./drift.ts";
import type { Effects } from "./effects.ts";
import { departedAddons, named, scopeOf } from "./records.ts";
import { effectsOfInstall, effectsOfRemoval } from "./rehearsal.ts";
import type { WantedAddon } from "./wanted.ts";
import { withClusterId } from "./workloads/cluster-id.ts";

export type AddonDrift = readonly Drift[] | Reinstall;

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** Each is by the add-on's name. */
    readonly addonEffects?: Readonly<Record<"installs" | "removals", ReadonlyMap<string, Effects>>>;
    readonly addonDrift?: ReadonlyMap<string, AddonDrift>;
  }
}

/** Those that must be installed, for the first time or again. */
export const dueAddons = (
  wanted: readonly WantedAddon[],
  { api, addonDrift }: Pick<ClusterState, "api" | "addonDrift">,
): WantedAddon[] =>
  wanted.filter(
    (addon) =>
      named(api?.addons ?? [], addon)?.digest !== addon.digest || typeof addonDrift?.get(addon.name) === "string",
  );

/** Reads how the add-ons differ from their file, and what each change to them would do. */
export function addonObserver(wanted: readonly WantedAddon[], prune: boolean): NonNullable<Resource["observe"]> {
  // A run plans anew after every stage, and this costs a request for each object.
  const settled = new Set<string>();
  return async (state, context) => {
    if (!state.api) return {};
    const scope = scopeOf(wanted, state);
    const addonDrift = new Map<string, AddonDrift>();
    for (const addon of wanted.filter(({ name }) => !settled.has(name))) {
      const record = named(scope.records, addon);
      const drift =
        record?.digest === addon.digest ? await findDrift(await context.controlPlane.api(), addon, record) : [];
      if (drift.length === 0) settled.add(addon.name);
      else addonDrift.set(addon.name, drift);
    }

    const [installs, removals] = [new Map<string, Effects>(), new Map<string, Effects>()];
    for (const addon of dueAddons(wanted, { api: state.api, addonDrift }))
      installs.set(addon.name, await effectsOfInstall(withClusterId(addon, state), scope, context).catch(asUnknown));
    for (const record of prune ? departedAddons(scope.records, wanted) : [])
      removals.set(record.name, await effectsOfRemoval(record, scope, context).catch(asUnknown));
    return { addonDrift, addonEffects: { installs, removals } };
  };
}

/** What is in the way may be just what an earlier step repairs. Each change checks again before it does anything. */
function asUnknown(error: unknown): Effects {
  if (!(error instanceof KeeladmError)) throw error;
  // The lines after the first are Helm's, which may quote values, and a plan holds no secret.
  return { losses: [], unknown: error.message.replace(/\n.*/s, "") };
}
