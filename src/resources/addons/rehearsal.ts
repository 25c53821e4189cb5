// What installing or removing an add-on would do to the cluster as it is now. Nothing here changes it.
import type { KubeClient } from "../../clients/kube/client.ts";
import { systemPath, type ConfigMap } from "../../clients/kube/objects.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { RefusedError } from "../../errors.ts";
import { appName } from "../../faketime/names.ts";
import { namespacesWithClocks } from "../../faketime/status.ts";
import { addonRecordName, type AddonRecord } from "../../state/inventory.ts";
import {
  effectsOfApplying,
  effectsOfPruning,
  lossesOfUninstall,
  lossesOfUpgrade,
  type Effects,
  type RecordedSince,
} from "./effects.ts";
import { isOutOfReach, withChart } from "./helm-access.ts";
import { rehearseUpgrade } from "./helm.ts";
import { lossesOf } from "./losses.ts";
import { isNamedBy, readObjects, type LiveObject } from "./objects.ts";
import { leftOver, named, type AddonScope } from "./records.ts";
import {
  busyRefusal,
  chartVersionOf,
  describeRelease,
  foreignRefusal,
  isForeign,
  isInstalled,
  leftoverOf,
  readRelease,
  type ChartObject,
  type Release,
} from "./release.ts";
import type { WantedAddon } from "./wanted.ts";

type WantedChart = Extract<WantedAddon, { helm: unknown }>;

export async function recordedSince({ records }: AddonScope, api: KubeClient): Promise<RecordedSince> {
  const dated: { record: AddonRecord; time: string }[] = [];
  for (const record of records.filter(({ objects }) => objects.length > 0)) {
    const stored = await api.get<ConfigMap>(systemPath(`configmaps/${addonRecordName(record.name)}`));
    if (stored?.metadata.creationTimestamp) dated.push({ record, time: stored.metadata.creationTimestamp });
  }
  return (live) =>
    dated
      .filter(({ record }) => record.objects.some((name) => isNamedBy(live, name)))
      .map(({ time }) => time)
      .sort()[0];
}

export async function effectsOfInstall(
  addon: WantedAddon,
  scope: AddonScope,
  context: ChangeContext,
): Promise<Effects> {
  const api = await context.controlPlane.api();
  if ("objects" in addon) return effectsOfApplying(api, addon.objects, await recordedSince(scope, api));
  if (!("helm" in addon)) return { losses: [] };
  const release = await readRelease(api, addon.name, addon.helm.namespace);
  const refusal = refusalToUpgrade(release, scope);
  if (refusal || isOutOfReach(scope.bundles, addon.helm)) return { losses: [], refusal };
  if (leftoverOf(release)) return { losses: [], unknown: "an earlier run has left its revision pending" };
  const effects = await effectsOfUpgrade(addon, release, scope, context, { afresh: false });
  return { ...effects, chartVersion: chartVersionOf(release) };
}

export function refusalToUpgrade(release: Release, { records }: AddonScope): RefusedError | undefined {
  return isForeign(release, named(records, release)) ? foreignRefusal(release) : busyRefusal(release);
}

/** `apply` plans anew after every stage, and a rehearsal may download the chart. */
const rehearsed = new WeakMap<WantedAddon, readonly ChartObject[]>();

export async function effectsOfUpgrade(
  addon: WantedChart,
  release: Release,
  { wanted, bundles }: AddonScope,
  context: ChangeContext,
  { afresh }: { readonly afresh: boolean },
): Promise<Effects> {
  if (!isInstalled(release)) return { losses: [] };
  const next =
    (afresh ? undefined : rehearsed.get(addon)) ??
    (await withChart(context, bundles, addon.helm, (access, helm) => rehearseUpgrade(access, addon.name, helm)));
  rehearsed.set(addon, next);
  return { losses: await lossesOfUpgrade(await context.controlPlane.api(), release, next, wanted) };
}

export interface Removal extends Effects {
  /** The objects to delete, for manifests. */
  readonly doomed?: readonly LiveObject[];
  /** The release to uninstall, for a chart. */
  readonly release?: Release;
}

export async function effectsOfRemoval(
  record: AddonRecord,
  scope: AddonScope,
  { controlPlane }: ChangeContext,
): Promise<Removal> {
  const [api, { wanted }] = [await controlPlane.api(), scope];
  if (record.name === appName) return effectsOfRemovingWebhook(api);
  if (!record.helmNamespace)
    return effectsOfPruning(api, leftOver(record, named(wanted, record)), wanted, await recordedSince(scope, api));
  const release = await readRelease(api, record.name, record.helmNamespace);
  if (isForeign(release, record))
    return { losses: [], spared: [`the release ${describeRelease(release)} stays, since keeladm did not install it`] };
  return { release, refusal: busyRefusal(release), losses: await lossesOfUninstall(api, release, wanted) };
}

async function effectsOfRemovingWebhook(api: KubeClient): Promise<Effects> {
  const own = await readObjects(api, [{ group: "", kind: "Namespace", name: appName }]);
  const clocks = (await namespacesWithClocks(api)).map(({ metadata }) => ({
    object: `the fake clock of the namespace ${metadata.name}`,
  }));
  return { losses: [...(await lossesOf(api, own)), ...clocks] };
}
