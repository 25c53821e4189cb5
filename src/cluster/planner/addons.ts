import { remakeHint } from "../../artifacts/bundle-file.ts";
import type { Effects } from "../../resources/addons/effects.ts";
import { chartName } from "../../resources/addons/helm.ts";
import { describeLoss, holdsData } from "../../resources/addons/losses.ts";
import { describeObject, nameOf, notAmong, type ObjectName } from "../../resources/addons/objects.ts";
import type { WantedAddon } from "../../resources/addons/wanted.ts";
import type { Situation } from "../../state/cluster-state.ts";
import type { AddonRecord } from "../../state/inventory.ts";
import type { Problem } from "../../state/problem.ts";
import { action, inTurn, type PlannedAction } from "../action.ts";
import { isOutOfReach } from "../helm-access.ts";
import type { Intent, Part } from "./intent.ts";

export interface AddonPlan {
  /** Before nodes are waited for, since they turn Ready only with it. */
  readonly network: Part;
  readonly others: Part;
  readonly problems: readonly Problem[];
  readonly warnings: readonly string[];
  /** It deletes something that applying the file again would not bring back. */
  readonly destroysData: boolean;
}

export interface ObservedAddons {
  /** By the add-on's name. */
  readonly addonEffects?: Readonly<Record<"installs" | "removals", ReadonlyMap<string, Effects>>>;
}

const named = <T extends { readonly name: string }>(
  all: readonly T[],
  { name }: { readonly name: string },
): T | undefined => all.find((each) => each.name === name);

/** What of an installed add-on has left the file: all of it if `wanted` is missing, or else some of its objects. */
export function leftOver(record: AddonRecord, wanted: WantedAddon | undefined): ObjectName[] {
  return notAmong(record.objects, wanted && "objects" in wanted ? wanted.objects.map(nameOf) : []);
}

export const changedAddons = (records: readonly AddonRecord[], wanted: readonly WantedAddon[]): WantedAddon[] =>
  wanted.filter((addon) => named(records, addon)?.digest !== addon.digest);

/** Those that have left the file in whole or in part, the last first. */
export const departedAddons = (records: readonly AddonRecord[], wanted: readonly WantedAddon[]): AddonRecord[] =>
  records
    .filter((record) => !named(wanted, record) || leftOver(record, named(wanted, record)).length > 0)
    .sort((a, b) => b.position - a.position);

export function planAddons(situation: Situation & ObservedAddons, { addons, prune }: Intent): AddonPlan {
  const { api, cluster, unfounded, addonEffects } = situation;
  // With the API away, nothing is known of what is installed.
  if (!addons || !(api ?? unfounded))
    return { network: { stages: [] }, others: { stages: [] }, problems: [], warnings: [], destroysData: false };
  const records = api?.addons ?? [];
  const changed = changedAddons(records, addons.wanted);
  const departed = departedAddons(records, addons.wanted);
  const removed = prune === true ? departed : [];
  const installs = changed.map((addon) =>
    withEffects(installOf(addon, named(records, addon)), addonEffects?.installs.get(addon.name)),
  );
  const removals = removed.map((record) =>
    removalOf(record, named(addons.wanted, record), addonEffects?.removals.get(record.name)),
  );
  const refusals = [...(addonEffects?.installs.values() ?? []), ...(addonEffects?.removals.values() ?? [])].flatMap(
    ({ refusal }) => refusal ?? [],
  );
  const usesHelm = changed.some((addon) => "helm" in addon) || removed.some(({ helmNamespace }) => helmNamespace);
  const isNetwork = ({ addon }: PlannedAction): boolean => addon === cluster.network.cni.name;
  return {
    network: { stages: inTurn(installs.filter(isNetwork)) },
    others: {
      stages: inTurn([...installs.filter((install) => !isNetwork(install)), ...removals]),
    },
    problems: [
      ...(usesHelm && !addons.hasHelm ? [missingHelm] : []),
      ...changed.flatMap((addon) => offlineProblems(addon, situation)),
      ...addons.wanted.flatMap((addon) => moveProblems(addon, named(records, addon))),
      ...refusals.map(({ message, hint }) => ({ message, hint, unsafe: true })),
    ],
    warnings: (prune === true ? [] : departed).map(
      (record) => `${departureOf(record, named(addons.wanted, record))}; \`keeladm apply --prune\` removes that`,
    ),
    destroysData: [...installs, ...removals].some(({ destroys }) => destroys),
  };
}

function departureOf(record: AddonRecord, wanted: WantedAddon | undefined): string {
  if (!wanted) return `${record.name} is no longer in the file`;
  return `${record.name} no longer holds ${leftOver(record, wanted).map(describeObject).join(", ")}`;
}

function removalOf(record: AddonRecord, wanted: WantedAddon | undefined, effects: Effects | undefined): PlannedAction {
  const step = { ...action("remove-addon", undefined, departureOf(record, wanted), "remove"), addon: record.name };
  if (effects && effects.unknown === undefined) return withEffects(step, effects);
  // Where the cluster has not said what is there, the record's kinds are taken at their worst.
  const losses = leftOver(record, wanted)
    .filter(holdsData)
    .map((name) => ({ object: describeObject(name) }));
  return withEffects(step, { ...effects, losses });
}

function withEffects(step: PlannedAction, effects: Effects | undefined): PlannedAction {
  const { losses = [], overwritten = [], spared = [], unknown } = effects ?? {};
  const reason = [
    step.reason,
    ...overwritten.map((object) => `it overwrites ${object}, which keeladm did not make`),
    ...(losses.length > 0 ? [`it destroys ${losses.map(describeLoss).join(", ")}`] : []),
    ...spared,
    ...(unknown === undefined ? [] : [`what it deletes is not known yet, since ${unknown}`]),
  ].join("; ");
  if (losses.length > 0) return { ...step, reason, impact: "remove", destroys: losses.map(({ object }) => object) };
  return { ...step, reason, ...(overwritten.length > 0 && { impact: "restart" }) };
}

const missingHelm: Problem = {
  message: "charts need Helm, and that is not installed on this machine",
  hint: "See https://helm.sh/docs/intro/install/",
};

function offlineProblems(addon: WantedAddon, situation: Situation): Problem[] {
  if (!("helm" in addon) || !isOutOfReach(situation, addon.helm)) return [];
  const unreadable = situation.bundles?.filter((bundle) => "message" in bundle) ?? [];
  if (unreadable.length > 0) return unreadable;
  return [
    { message: `no bundle holds ${chartName(addon.helm)}, the chart of ${addon.name}`, hint: remakeHint, unsafe: true },
  ];
}

function installOf(addon: WantedAddon, record: AddonRecord | undefined): PlannedAction {
  const source = "helm" in addon ? [addon.helm.chart, addon.helm.version ?? []].flat().join(" ") : "its manifests";
  const state = !record ? "is not installed" : record.digest === "" ? "was not finished" : "has changed";
  const impact = record && record.digest !== "" ? "restart" : undefined;
  return { ...action("install-addon", undefined, `${addon.name} ${state}; from ${source}`, impact), addon: addon.name };
}

/** The old release would run on beside the new one, with no record of it. */
function moveProblems(addon: WantedAddon, record: AddonRecord | undefined): Problem[] {
  const namespace = "helm" in addon ? addon.helm.namespace : undefined;
  if (!record || record.helmNamespace === namespace) return [];
  const form = (at: string | undefined): string => (at ? `a release in ${at}` : "manifests");
  const message = `the add-on ${addon.name} cannot change from ${form(record.helmNamespace)} to ${form(namespace)}`;
  return [{ message, hint: "Take it out of the file and apply with --prune, and then put it back.", unsafe: true }];
}
