// Which machines a cluster should have, given those that it has. Pure.
import { groupBy } from "../../group-by.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { machineNames } from "../machine.ts";
import type { Drift } from "./boot.ts";
import { partsOf, publicAddressOf, stateOf } from "./parts.ts";
import { everythingIn, type Survey } from "./survey.ts";
import { isMachinePart, metadataKeys } from "./tags.ts";
import { cloudPools, type CloudPool } from "./work.ts";

export interface WantedMachine {
  readonly name: string;
  readonly pool: CloudPool;
  /** For a new server. */
  readonly zone: string | undefined;
  readonly drift?: Drift | undefined;
  /** The machine that would take its place, if it has drifted and none is made yet. */
  readonly next?: WantedMachine | undefined;
  /** The name of the one that is made. */
  readonly successor?: string | undefined;
}

export interface SurplusMachine {
  readonly name: string;
  readonly pool: string;
  readonly replaced: boolean;
}

export interface Layout {
  /** In the file's order. */
  readonly wanted: readonly WantedMachine[];
  readonly surplus: readonly SurplusMachine[];
  /** Through whose floating IP SSH reaches the servers that have none. */
  readonly wayIn: WantedMachine | undefined;
}

/** By the machine's name. */
export type Drifts = ReadonlyMap<string, Drift | undefined>;

/** A pool has `count` places. The machines that hold `prod-worker-1` in turn are that, `prod-worker-1v2`, and so on. */
const placeOf = (name: string): string => name.replace(/v\d+$/, "");
const generationOf = (name: string): number => Number(/v(\d+)$/.exec(name)?.[1] ?? 1);

export function layoutOf(cluster: Cluster, found: Survey, drifts: Drifts): Layout {
  const tags = everythingIn(found).flatMap(({ tag }) => (isMachinePart(tag.part) ? tag : []));
  const poolsByName = new Map(tags.map(({ part, pool }) => [part, pool]));
  const names = [...poolsByName.keys()].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const byPlace = groupBy(names, placeOf);
  const places = new Set<string>();

  const wanted = cloudPools(cluster).flatMap((pool) => {
    const own = machineNames(cluster.name, pool.name, pool.openstack.count).map((place) => {
      places.add(place);
      const all = byPlace.get(place) ?? [];
      const nextName = `${place}v${Math.max(1, ...all.map(generationOf)) + 1}`;
      const [holder = all.length > 0 ? nextName : place, successor] = holdersAmong(all, found, drifts);
      return { holder, successor, nextName, zone: zoneOf(successor, found) ?? zoneOf(holder, found) };
    });
    const zones = spread(
      pool.openstack.availabilityZones ?? [],
      own.map(({ zone }) => zone),
    );
    return own.flatMap(({ holder: name, successor, nextName }, index): WantedMachine[] => {
      const [drift, zone] = [drifts.get(name), zones[index]];
      const next = drift && successor === undefined ? { name: nextName, pool, zone } : undefined;
      return [{ name, pool, zone, drift, next, successor }, ...(successor ? [{ name: successor, pool, zone }] : [])];
    });
  });
  const kept = new Set(wanted.map(({ name }) => name));
  const surplus = names
    .filter((name) => !kept.has(name))
    .map((name) => ({
      name,
      pool: poolsByName.get(name) ?? "",
      replaced: places.has(placeOf(name)) || isRetired(name, found),
    }));
  return { wanted, surplus, wayIn: wayInAmong(cluster, wanted, found) };
}

const isRetired = (name: string, found: Survey): boolean =>
  partsOf(found, name).server?.metadata[metadataKeys.replaced] !== undefined;

/**
 * Of one place's machines, from the oldest: the one that holds it, and the one that is to. A replacement that the file no
 * longer asks for is given up, so a bad image is undone by putting the old one back.
 */
function holdersAmong(names: readonly string[], found: Survey, drifts: Drifts): [string?, string?] {
  const live = names.filter((name) => !isRetired(name, found));
  const serves = (name: string): boolean => ["running", "stopped"].includes(stateOf(partsOf(found, name).server));
  const holder = live.find(serves) ?? live.at(-1);
  if (holder === undefined) return [];
  const successor = live.slice(live.indexOf(holder) + 1).find((name) => !drifts.get(name));
  return drifts.get(holder) && successor !== undefined ? [holder, successor] : [holder];
}

const zoneOf = (name: string | undefined, found: Survey): string | undefined =>
  name === undefined ? undefined : partsOf(found, name).server?.["OS-EXT-AZ:availability_zone"] || undefined;

/** A place keeps its zone, since its volumes cannot follow it to another. Each of the rest takes the emptiest. */
function spread(zones: readonly string[], current: readonly (string | undefined)[]): (string | undefined)[] {
  const counts = new Map(zones.map((zone) => [zone, current.filter((each) => each === zone).length]));
  return current.map((zone) => {
    if (zone !== undefined && counts.has(zone)) return zone;
    const [emptiest] = [...counts].sort((a, b) => a[1] - b[1]);
    if (emptiest) counts.set(emptiest[0], emptiest[1] + 1);
    return emptiest?.[0];
  });
}

/** A pool on the user's own network is taken to be within reach, unless even the API needs a floating IP. */
export const needsWayIn = ({ openstack, api }: Cluster, pool: CloudPool): boolean =>
  (openstack.network ?? api.loadBalancer?.octavia?.floatingIPNetwork) !== undefined &&
  pool.openstack.floatingIPNetwork === undefined &&
  pool.ssh.jumpHost === undefined;

/** It stays where it is for as long as that machine can serve. A failed one cannot, and is not to be replaced for it. */
function wayInAmong(cluster: Cluster, wanted: readonly WantedMachine[], found: Survey): WantedMachine | undefined {
  if (!wanted.some(({ pool }) => needsWayIn(cluster, pool))) return undefined;
  const ranked = wanted.flatMap((machine) => {
    const { name, pool, drift } = machine;
    const own = partsOf(found, name);
    const state = stateOf(own.server);
    const merits = [
      state !== "absent" && publicAddressOf(own) !== undefined,
      pool.openstack.floatingIPNetwork !== undefined,
      state === "running",
      own.floatingIp !== undefined,
      pool.role === "control-plane",
      !drift,
    ];
    return state === "failed" || pool.ssh.jumpHost ? [] : { machine, rank: merits.map(Number).join("") };
  });
  return ranked.sort((a, b) => b.rank.localeCompare(a.rank))[0]?.machine;
}

export const wantsFloatingIp = ({ name, pool }: WantedMachine, { wayIn }: Layout): boolean =>
  pool.openstack.floatingIPNetwork !== undefined || name === wayIn?.name;
