import { chartName, isRemote } from "../../addons/helm.ts";
import { describeObject, nameOf, notAmong, type ObjectName } from "../../addons/manifests.ts";
import type { WantedAddon } from "../../addons/wanted.ts";
import { partOf, remakeHint, type Bundle, type BundlePart } from "../../artifacts/bundle-file.ts";
import type { HelmChart } from "../../spec/cluster.ts";
import { action, inTurn, type PlannedAction } from "../action.ts";
import type { AddonRecord } from "../inventory.ts";
import { readableBundles } from "../observed.ts";
import type { Problem } from "../problem.ts";
import type { Situation } from "../situation.ts";
import type { Intent, Part } from "./intent.ts";

export interface AddonPlan {
  /** Before nodes are waited for, since they turn Ready only with it. */
  readonly network: Part;
  readonly others: Part;
  readonly problems: readonly Problem[];
  readonly warnings: readonly string[];
}

/** What of an installed add-on has left the file: all of it if `wanted` is missing, or else some of its objects. */
export function leftOver(record: AddonRecord, wanted: WantedAddon | undefined): ObjectName[] {
  return notAmong(record.objects, wanted && "objects" in wanted ? wanted.objects.map(nameOf) : []);
}

export function bundledChart(situation: Situation, helm: HelmChart): { bundle: Bundle; part: BundlePart } | undefined {
  return readableBundles(situation).flatMap((bundle) => {
    const part = partOf(bundle, "chart", chartName(helm));
    return part ? [{ bundle, part }] : [];
  })[0];
}

export function planAddons(situation: Situation, { addons, prune }: Intent): AddonPlan {
  const { api, cluster, unfounded } = situation;
  // With the API away, nothing is known of what is installed.
  if (!addons || !(api ?? unfounded))
    return { network: { stages: [] }, others: { stages: [] }, problems: [], warnings: [] };
  const records = new Map(api?.addons.map((record) => [record.name, record]));
  const wantedByName = new Map(addons.wanted.map((addon) => [addon.name, addon]));
  const changed = addons.wanted.filter(({ name, digest }) => records.get(name)?.digest !== digest);
  const installs = changed.map((addon) => installOf(addon, records.get(addon.name)));
  const departed = [...records.values()]
    .sort((a, b) => b.position - a.position)
    .flatMap((record) => {
      const wanted = wantedByName.get(record.name);
      const objects = leftOver(record, wanted).map(describeObject).join(", ");
      if (wanted && !objects) return [];
      const reason = wanted ? `${record.name} no longer holds ${objects}` : `${record.name} is no longer in the file`;
      return [{ record, reason }];
    });
  const removed = prune === true ? departed : [];
  const removals = removed.map(({ record, reason }) => ({
    ...action("remove-addon", undefined, reason, "remove"),
    addon: record.name,
  }));
  const usesHelm = changed.some((addon) => "helm" in addon) || removed.some(({ record }) => record.helmNamespace);
  const isNetwork = ({ addon }: PlannedAction): boolean => addon === cluster.network.cni.name;
  return {
    network: { stages: inTurn(installs.filter(isNetwork)) },
    others: {
      stages: inTurn([...installs.filter((install) => !isNetwork(install)), ...removals]),
    },
    problems: [
      ...(usesHelm && !addons.hasHelm ? [missingHelm] : []),
      ...changed.flatMap((addon) => offlineProblems(addon, situation)),
      ...addons.wanted.flatMap((addon) => moveProblems(addon, records.get(addon.name))),
    ],
    warnings: prune === true ? [] : departed.map(({ reason }) => `${reason}; \`keeladm apply --prune\` removes that`),
  };
}

const missingHelm: Problem = {
  message: "charts need Helm, and that is not installed on this machine",
  hint: "See https://helm.sh/docs/intro/install/",
};

/** With a bundle in the file, Helm is not let out to the network. */
function offlineProblems(addon: WantedAddon, situation: Situation): Problem[] {
  if (!situation.bundles?.length || !("helm" in addon) || !isRemote(addon.helm) || bundledChart(situation, addon.helm))
    return [];
  const unreadable = situation.bundles.filter((bundle) => "message" in bundle);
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
