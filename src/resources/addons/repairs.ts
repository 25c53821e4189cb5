// The objects of an installed add-on that someone has edited or deleted.
import { inCluster, type Change } from "../../engine/change.ts";
import { shortList } from "../../short-list.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { repairDrift, type Drift } from "./drift.ts";
import type { WantedAddon } from "./wanted.ts";

const repairAddon = inCluster<readonly Drift[]>("repair-addon", async (drift, { controlPlane, signal }) =>
  repairDrift(await controlPlane.api(), drift, signal),
);

function driftOf({ name }: WantedAddon, { addonDrift }: ClusterState): readonly Drift[] {
  const drift = addonDrift?.get(name);
  return typeof drift === "object" ? drift : [];
}

export function driftWarnings(addon: WantedAddon, state: ClusterState): string[] {
  return driftOf(addon, state).flatMap(({ object, refusal }) =>
    refusal === undefined ? [] : `${object} of ${addon.name} cannot be put back: ${refusal}`,
  );
}

export function repairOf(addon: WantedAddon, state: ClusterState): Change[] {
  const [{ name }, drift] = [addon, driftOf(addon, state).filter(({ refusal }) => refusal === undefined)];
  if (drift.length === 0) return [];
  const secrets = drift.flatMap(({ object, deleted }) =>
    !deleted && object.startsWith("Secret ") ? `the edited values of ${object}` : [],
  );
  const objects = (deleted: boolean): string[] =>
    drift.flatMap((each) => (each.deleted === deleted ? each.object : []));
  const reasons = Object.entries({ deleted: objects(true), edited: objects(false) }).flatMap(([verb, names]) =>
    names.length > 0 ? `someone has ${verb} ${shortList(names)}` : [],
  );
  return [
    repairAddon(undefined, drift, {
      subject: name,
      reason: `${name} is not as the file says; ${reasons.join("; ")}`,
      values: drift.flatMap(({ object, values }) =>
        values.map((value) => ({ ...value, path: `${object} ${value.path}` })),
      ),
      confidential: true,
      restarts: objects(false).length > 0 ? [`what the edits to ${name} concern`] : [],
      destroys: secrets,
      removes: secrets.length > 0,
      large: secrets.length > 0,
      // A controller may edit it again at once.
      once: true,
    }),
  ];
}
