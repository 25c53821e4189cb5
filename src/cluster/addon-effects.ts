import type { KubeClient } from "../clients/kube/client.ts";
import { systemPath, type ConfigMap } from "../clients/kube/objects.ts";
import type { Session } from "../engine/session.ts";
import { KeeladmError, type RefusedError } from "../errors.ts";
import { appName } from "../faketime/names.ts";
import { namespacesWithClocks } from "../faketime/status.ts";
import {
  effectsOfApplying,
  effectsOfPruning,
  lossesOfUninstall,
  lossesOfUpgrade,
  type Effects,
  type RecordedSince,
} from "../resources/addons/effects.ts";
import { rehearseUpgrade } from "../resources/addons/helm.ts";
import { lossesOf } from "../resources/addons/losses.ts";
import { isNamedBy, readObjects, type LiveObject } from "../resources/addons/objects.ts";
import {
  busyRefusal,
  describeRelease,
  foreignRefusal,
  isForeign,
  isInstalled,
  leftoverOf,
  readRelease,
  type ChartObject,
  type Release,
} from "../resources/addons/release.ts";
import type { WantedAddon } from "../resources/addons/wanted.ts";
import type { Situation } from "../state/cluster-state.ts";
import type { AddonRecord } from "../state/inventory.ts";
import { apiOf, type ActionContext } from "./actions/context.ts";
import { isOutOfReach, withChart } from "./helm-access.ts";
import { changedAddons, departedAddons, leftOver, type ObservedAddons } from "./planner/addons.ts";
import type { Intent } from "./planner/intent.ts";

type Context = Pick<ActionContext, "session" | "situation" | "addons">;
type WantedChart = Extract<WantedAddon, { helm: unknown }>;

/** Adds what each change of an add-on would do to the cluster. It changes nothing. */
export async function lookAtAddons(
  session: Session,
  situation: Situation,
  { addons, prune }: Pick<Intent, "addons" | "prune">,
): Promise<Situation & ObservedAddons> {
  if (!addons || !situation.api) return situation;
  const context = { session, situation, addons: addons.wanted };
  const [installs, removals] = [new Map<string, Effects>(), new Map<string, Effects>()];
  for (const addon of changedAddons(situation.api.addons, addons.wanted))
    installs.set(addon.name, await effectsOfInstall(context, addon).catch(asUnknown));
  for (const record of prune === true ? departedAddons(situation.api.addons, addons.wanted) : [])
    removals.set(record.name, await effectsOfRemoval(context, record).catch(asUnknown));
  return { ...situation, addonEffects: { installs, removals } };
}

/** What is in the way may be just what an earlier step mends. Each action looks again before it changes anything. */
function asUnknown(error: unknown): Effects {
  if (!(error instanceof KeeladmError)) throw error;
  // The lines after the first are Helm's, which may quote values, and a plan holds no secret.
  return { losses: [], unknown: error.message.replace(/\n.*/s, "") };
}

const recordOf = ({ situation }: Context, name: string): AddonRecord | undefined =>
  situation.api?.addons.find((record) => record.name === name);

export async function recordedSince({ situation }: Context, api: KubeClient): Promise<RecordedSince> {
  const dated: { record: AddonRecord; time: string }[] = [];
  for (const record of situation.api?.addons.filter(({ objects }) => objects.length > 0) ?? []) {
    const stored = await api.get<ConfigMap>(systemPath(`configmaps/keeladm-addon-${record.name}`));
    if (stored?.metadata.creationTimestamp) dated.push({ record, time: stored.metadata.creationTimestamp });
  }
  return (live) =>
    dated
      .filter(({ record }) => record.objects.some((name) => isNamedBy(live, name)))
      .map(({ time }) => time)
      .sort()[0];
}

async function effectsOfInstall(context: Context, addon: WantedAddon): Promise<Effects> {
  const api = await apiOf(context);
  if ("objects" in addon) return effectsOfApplying(api, addon.objects, await recordedSince(context, api));
  if (!("helm" in addon)) return { losses: [] };
  const release = await readRelease(api, addon.name, addon.helm.namespace);
  const refusal = refusalToUpgrade(context, release);
  if (refusal || isOutOfReach(context.situation, addon.helm)) return { losses: [], refusal };
  if (leftoverOf(release)) return { losses: [], unknown: "an earlier run has left its revision pending" };
  return effectsOfUpgrade(context, addon, release, { afresh: false });
}

export function refusalToUpgrade(context: Context, release: Release): RefusedError | undefined {
  return isForeign(release, recordOf(context, release.name)) ? foreignRefusal(release) : busyRefusal(release);
}

/** `apply` plans anew after every stage, and a rehearsal may download the chart. */
const rehearsed = new WeakMap<WantedAddon, readonly ChartObject[]>();

export async function effectsOfUpgrade(
  context: Context,
  addon: WantedChart,
  release: Release,
  { afresh }: { readonly afresh: boolean },
): Promise<Effects> {
  if (!isInstalled(release)) return { losses: [] };
  const next =
    (afresh ? undefined : rehearsed.get(addon)) ??
    (await withChart(context, addon.helm, (access, helm) => rehearseUpgrade(access, addon.name, helm)));
  rehearsed.set(addon, next);
  return { losses: await lossesOfUpgrade(await apiOf(context), release, next, context.addons) };
}

export interface Removal extends Effects {
  /** The objects to delete, for manifests. */
  readonly doomed?: readonly LiveObject[];
  /** The release to uninstall, for a chart. */
  readonly release?: Release;
}

export async function effectsOfRemoval(context: Context, record: AddonRecord): Promise<Removal> {
  const api = await apiOf(context);
  if (record.name === appName) return effectsOfRemovingWebhook(api);
  if (!record.helmNamespace) {
    const wanted = context.addons.find(({ name }) => name === record.name);
    return effectsOfPruning(api, leftOver(record, wanted), context.addons, await recordedSince(context, api));
  }
  const release = await readRelease(api, record.name, record.helmNamespace);
  if (isForeign(release, record))
    return { losses: [], spared: [`the release ${describeRelease(release)} stays, since keeladm did not install it`] };
  return { release, refusal: busyRefusal(release), losses: await lossesOfUninstall(api, release, context.addons) };
}

async function effectsOfRemovingWebhook(api: KubeClient): Promise<Effects> {
  const own = await readObjects(api, [{ group: "", kind: "Namespace", name: appName }]);
  const clocks = (await namespacesWithClocks(api)).map(({ metadata }) => ({
    object: `the fake clock of the namespace ${metadata.name}`,
  }));
  return { losses: [...(await lossesOf(api, own)), ...clocks] };
}
