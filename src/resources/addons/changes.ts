import { inCluster, StaleChangeError } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import { failingAs } from "../../errors.ts";
import { installWebhook, uninstallWebhook } from "../../faketime/install.ts";
import { appName } from "../../faketime/names.ts";
import { deleteAddonRecord, saveAddonRecord, type AddonRecord } from "../../state/inventory.ts";
import { effectsOfApplying, type Effects } from "./effects.ts";
import { withChart, withHelm } from "./helm-access.ts";
import { installRelease, uninstallRelease } from "./helm.ts";
import { applyManifests } from "./manifests.ts";
import { deleteObject, holdersFirst } from "./objects.ts";
import { leftOver, named, type AddonScope } from "./records.ts";
import { effectsOfRemoval, effectsOfUpgrade, recordedSince, refusalToUpgrade } from "./rehearsal.ts";
import { clearLeftover, labelRelease, readRelease } from "./release.ts";
import { objectsOf, type WantedAddon } from "./wanted.ts";

interface AddonChange extends AddonScope {
  /** The objects that the plan said would be destroyed or overwritten. */
  readonly confirmed: readonly string[];
}

export const confirmedIn = ({ losses = [], overwritten = [] }: Partial<Effects> = {}): string[] => [
  ...losses.map(({ object }) => object),
  ...overwritten,
];

/** If it would do more than was planned, it does nothing. The next plan then shows the rest, and asks. */
function requireAsPlanned({ confirmed }: AddonChange, effects: Effects): void {
  if (effects.refusal) throw effects.refusal;
  const unplanned = confirmedIn(effects).filter((object) => !confirmed.includes(object));
  if (unplanned.length > 0) throw new StaleChangeError(`it would also change ${unplanned.join(", ")}`);
}

export const installAddon = inCluster<AddonChange & { readonly addon: WantedAddon }>(
  "install-addon",
  async (change, context) => {
    const { addon, wanted, records } = change;
    const [{ name, digest }, record] = [addon, named(records, addon)];
    const api = await context.controlPlane.api();
    const fail = failingAs(`the add-on ${name}`);
    const { effects, install } = await prepare(addon, change, context).catch(fail);
    requireAsPlanned(change, effects);

    const next = {
      name,
      position: wanted.findIndex((each) => each.name === name),
      ...("helm" in addon && { helmNamespace: addon.helm.namespace, labelled: true }),
      objects: [...(record ? leftOver(record, addon) : []), ...objectsOf(addon)],
    };
    // First, so that what a failed run has made can still be pruned.
    await saveAddonRecord(api, { ...next, digest: "" });
    await install?.().catch(fail);
    await saveAddonRecord(api, { ...next, digest });
  },
);

async function prepare(
  addon: WantedAddon,
  scope: AddonScope,
  context: ChangeContext,
): Promise<{ effects: Effects; install?: () => Promise<void> }> {
  const [api, { signal, emit }] = [await context.controlPlane.api(), context];
  if ("objects" in addon) {
    const effects = await effectsOfApplying(api, addon.objects, await recordedSince(scope, api));
    // The objects that keeladm derives follow a chart that defines their kinds.
    const followsChart = "source" in addon;
    return { effects, install: () => applyManifests(api, addon.objects, effects.foreign, signal, followsChart) };
  }
  if ("helm" in addon) {
    const found = await readRelease(api, addon.name, addon.helm.namespace);
    const refusal = refusalToUpgrade(found, scope);
    if (refusal) return { effects: { losses: [], refusal } };
    const release = await clearLeftover(api, found);
    await labelRelease(api, release);
    return {
      effects: await effectsOfUpgrade(addon, release, scope, context, { afresh: true }),
      install: () =>
        withChart(context, scope.bundles, addon.helm, (access, helm) => installRelease(access, addon.name, helm)),
    };
  }
  const install = async (): Promise<void> => {
    for (const text of (await installWebhook(api, {}, signal)).warnings) emit({ type: "warning", text });
  };
  return { effects: { losses: [] }, install };
}

export const removeAddon = inCluster<AddonChange & { readonly record: AddonRecord }>(
  "remove-addon",
  async (change, context) => {
    const { record } = change;
    const [{ name }, addon] = [record, named(change.wanted, record)];
    const api = await context.controlPlane.api();
    const fail = failingAs(`the add-on ${name}`);
    const removal = await effectsOfRemoval(record, change, context).catch(fail);
    requireAsPlanned(change, removal);

    const { release, doomed = [], spared = [] } = removal;
    if (release) await withHelm(context, (access) => uninstallRelease(access, name, release.namespace)).catch(fail);
    if (name === appName) await uninstallWebhook(api, {}, context.signal);
    for (const object of holdersFirst(doomed).reverse()) await deleteObject(api, object).catch(fail);
    for (const text of spared) context.emit({ type: "warning", text });
    if (addon && "objects" in addon) await saveAddonRecord(api, { ...record, objects: objectsOf(addon) });
    else await deleteAddonRecord(api, name);
  },
);
