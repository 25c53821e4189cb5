import { remakeHint } from "../../artifacts/bundle-file.ts";
import { sha256 } from "../../clients/host/files.ts";
import { isInstalled } from "../../clients/host/tools.ts";
import type { Change, Description } from "../../engine/change.ts";
import type { Diff, Resource } from "../../engine/resource.ts";
import { builtFiles, readBuiltFile } from "../../faketime/built-files.ts";
import { appName } from "../../faketime/names.ts";
import type { Cluster } from "../../spec/cluster.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import type { AddonRecord } from "../../state/inventory.ts";
import type { Problem } from "../../state/problem.ts";
import { confirmedIn, installAddon, removeAddon } from "./changes.ts";
import type { Effects } from "./effects.ts";
import { isOutOfReach } from "./helm-access.ts";
import { chartName } from "./helm.ts";
import { describeLoss, holdsData } from "./losses.ts";
import { describeObject } from "./objects.ts";
import { addonObserver, dueAddons, type AddonDrift } from "./observe.ts";
import { departedAddons, leftOver, named, scopeOf } from "./records.ts";
import { driftWarnings, repairOf } from "./repairs.ts";
import { readAddons, type WantedAddon } from "./wanted.ts";
import { withClusterId } from "./workloads/cluster-id.ts";
import { workloadProblems, workloadWarnings } from "./workloads/checks.ts";

export interface DesiredAddons {
  readonly wanted: readonly WantedAddon[];
  readonly hasHelm: boolean;
}

/** The fake-time webhook is the last add-on, and changes when keeladm's build of it does. */
export async function desiredAddons(cluster: Cluster): Promise<DesiredAddons> {
  const wanted = await readAddons(cluster);
  if (cluster.fakeTime.enabled)
    wanted.push({
      name: appName,
      digest: sha256(Buffer.concat(builtFiles.map((name) => readBuiltFile(name)))),
      fakeTime: true,
    });
  return { wanted, hasHelm: await isInstalled("helm") };
}

const isNetwork = ({ name }: WantedAddon, { cluster }: ClusterState): boolean => name === cluster.network.cni.name;

/** It comes before nodes are waited for, since they turn Ready only with it. */
export const networkPlugin = (desired: DesiredAddons): Resource => ({
  name: "addons",
  diff: (state) =>
    installsOf(
      desired.wanted.filter((addon) => isNetwork(addon, state)),
      desired,
      state,
    ),
});

/** It observes for the network plugin too. */
export const addons = (desired: DesiredAddons, prune: boolean): Resource => ({
  name: "addons",
  observe: addonObserver(desired.wanted, prune),
  diff(state) {
    const installs = installsOf(
      desired.wanted.filter((addon) => !isNetwork(addon, state)),
      desired,
      state,
    );
    const departed = departedAddons(state.api?.addons ?? [], desired.wanted);
    if (!prune) {
      const warn = (record: AddonRecord): string =>
        `${departureOf(record, named(desired.wanted, record))}; \`keeladm apply --prune\` removes that`;
      return { ...installs, warnings: [...installs.warnings, ...departed.map(warn)] };
    }
    const needsHelm = departed.some(({ helmNamespace }) => helmNamespace);
    return {
      warnings: installs.warnings,
      changes: [...installs.changes, ...departed.map((record) => removalOf(record, desired, state))],
      problems: [
        ...installs.problems,
        ...(needsHelm && !desired.hasHelm ? [missingHelm] : []),
        ...departed.flatMap(({ name }) => refusalIn(state.addonEffects?.removals.get(name))),
      ],
    };
  },
});

function installsOf(
  chosen: readonly WantedAddon[],
  { wanted, hasHelm }: DesiredAddons,
  state: ClusterState,
): Required<Pick<Diff, "changes" | "problems" | "warnings">> {
  const records = state.api?.addons ?? [];
  const due = dueAddons(chosen, state);
  return {
    changes: chosen.flatMap((addon) =>
      due.includes(addon) ? installOf(addon, wanted, state) : repairOf(addon, state),
    ),
    warnings: [...chosen.flatMap((addon) => driftWarnings(addon, state)), ...workloadWarnings(due, state)],
    problems: [
      ...workloadProblems(chosen, state),
      ...(due.some((addon) => "helm" in addon) && !hasHelm ? [missingHelm] : []),
      ...due.flatMap((addon) => offlineProblems(addon, state)),
      ...chosen.flatMap((addon) => moveProblems(addon, named(records, addon))),
      ...due.flatMap(({ name }) => refusalIn(state.addonEffects?.installs.get(name))),
    ],
  };
}

function installOf(addon: WantedAddon, wanted: readonly WantedAddon[], state: ClusterState): Change {
  const record = named(state.api?.addons ?? [], addon);
  const [drift, effects] = [state.addonDrift?.get(addon.name), state.addonEffects?.installs.get(addon.name)];
  const [condition, runs] = conditionOf(record, addon, drift);
  const install = { ...scopeOf(wanted, state), addon: withClusterId(addon, state), confirmed: confirmedIn(effects) };
  const [from, to] = [effects?.chartVersion, "helm" in addon ? addon.helm.version : undefined];
  return installAddon(undefined, install, {
    ...describe(addon.name, `${addon.name} ${condition}; from ${sourceOf(addon)}`, runs, effects),
    values: from && to && from.replace(/^v/, "") !== to.replace(/^v/, "") ? [{ path: "version", from, to }] : [],
  });
}

function sourceOf(addon: WantedAddon): string {
  if ("helm" in addon) return [addon.helm.chart, addon.helm.version ?? []].flat().join(" ");
  return "source" in addon ? addon.source : "its manifests";
}

/** In words, and whether it runs now. */
function conditionOf(
  record: AddonRecord | undefined,
  addon: WantedAddon,
  drift: AddonDrift | undefined,
): [string, boolean] {
  if (!record) return ["is not installed", false];
  if (record.digest === "") return ["was not finished", false];
  if (record.digest !== addon.digest) return ["has changed", true];
  return drift === "uninstalled" ? ["was uninstalled by hand", false] : ["was changed by hand", true];
}

function departureOf(record: AddonRecord, wanted: WantedAddon | undefined): string {
  if (!wanted) return `${record.name} is no longer in the file`;
  return `${record.name} no longer holds ${leftOver(record, wanted).map(describeObject).join(", ")}`;
}

function removalOf(record: AddonRecord, { wanted }: DesiredAddons, state: ClusterState): Change {
  const [addon, observed] = [named(wanted, record), state.addonEffects?.removals.get(record.name)];
  // Where the cluster has not said what is there, the record's kinds are taken at their worst.
  const atWorst = leftOver(record, addon)
    .filter(holdsData)
    .map((name) => ({ object: describeObject(name) }));
  const effects = observed && observed.unknown === undefined ? observed : { ...observed, losses: atWorst };
  const description = describe(record.name, departureOf(record, addon), false, effects);
  return removeAddon(
    undefined,
    { ...scopeOf(wanted, state), record, confirmed: confirmedIn(effects) },
    { ...description, removes: true },
  );
}

function describe(name: string, why: string, runs: boolean, effects: Effects | undefined): Description {
  const { losses = [], overwritten = [], spared = [], unknown } = effects ?? {};
  const reason = [
    why,
    ...overwritten.map((object) => `it overwrites ${object}, which keeladm did not make`),
    ...losses.flatMap((loss) => (loss.detail ? `at stake is ${describeLoss(loss)}` : [])),
    ...spared,
    ...(unknown === undefined ? [] : [`what it deletes is not known yet, since ${unknown}`]),
  ].join("; ");
  return {
    subject: name,
    reason,
    restarts: runs || overwritten.length > 0 ? [`what changes in ${name}`] : [],
    destroys: losses.map(({ object }) => object),
    overwrites: overwritten,
    removes: losses.length > 0,
    large: losses.length > 0,
  };
}

const refusalIn = (effects: Effects | undefined): Problem[] =>
  effects?.refusal ? [{ message: effects.refusal.message, hint: effects.refusal.hint, unsafe: true }] : [];

const missingHelm: Problem = {
  message: "charts need Helm, and that is not installed on this machine",
  hint: "See https://helm.sh/docs/intro/install/",
};

function offlineProblems(addon: WantedAddon, { bundles = [] }: ClusterState): Problem[] {
  if (!("helm" in addon) || !isOutOfReach(bundles, addon.helm)) return [];
  const unreadable = bundles.filter((bundle) => "message" in bundle);
  if (unreadable.length > 0) return unreadable;
  return [
    { message: `no bundle holds ${chartName(addon.helm)}, the chart of ${addon.name}`, hint: remakeHint, unsafe: true },
  ];
}

/** The old release would run on beside the new one, with no record of it. */
function moveProblems(addon: WantedAddon, record: AddonRecord | undefined): Problem[] {
  const namespace = "helm" in addon ? addon.helm.namespace : undefined;
  if (!record || record.helmNamespace === namespace) return [];
  const form = (at: string | undefined): string => (at ? `a release in ${at}` : "manifests");
  const message = `the add-on ${addon.name} cannot change from ${form(record.helmNamespace)} to ${form(namespace)}`;
  return [{ message, hint: "Take it out of the file and apply with --prune, and then put it back.", unsafe: true }];
}
