import type { KubeClient } from "../../clients/kube/client.ts";
import { failingAs } from "../../errors.ts";
import { installWebhook, uninstallWebhook } from "../../faketime/install.ts";
import { appName } from "../../faketime/names.ts";
import { effectsOfApplying, type Effects } from "../../resources/addons/effects.ts";
import { installRelease, uninstallRelease } from "../../resources/addons/helm.ts";
import { applyManifests } from "../../resources/addons/manifests.ts";
import { deleteObject, holdersFirst, nameOf } from "../../resources/addons/objects.ts";
import { clearLeftover, labelRelease, readRelease } from "../../resources/addons/release.ts";
import type { WantedAddon } from "../../resources/addons/wanted.ts";
import { deleteAddonRecord, saveAddonRecord, type AddonRecord } from "../../state/inventory.ts";
import { effectsOfRemoval, effectsOfUpgrade, recordedSince, refusalToUpgrade } from "../addon-effects.ts";
import { withChart, withHelm } from "../helm-access.ts";
import { leftOver } from "../planner/addons.ts";
import { apiOf, type ActionContext } from "./context.ts";

interface Subject {
  readonly position: number;
  readonly wanted: WantedAddon | undefined;
  readonly record: AddonRecord | undefined;
}

function addonOf({ addons, situation, action }: ActionContext): Subject {
  const position = addons.findIndex(({ name }) => name === action.addon);
  return {
    position,
    wanted: addons[position],
    record: situation.api?.addons.find(({ name }) => name === action.addon),
  };
}

/** If it would do more than was confirmed, the action does nothing. The next plan then shows the rest, and asks. */
function isAsPlanned({ action, session }: ActionContext, { losses, overwritten = [], refusal }: Effects): boolean {
  if (refusal) throw refusal;
  const unplanned = [
    ...losses.map(({ object }) => object).filter((object) => !action.destroys?.includes(object)),
    ...(action.impact ? [] : overwritten),
  ];
  if (unplanned.length === 0) return true;
  session.emit({ type: "note", text: `${action.addon} waits for a new plan, which has ${unplanned.join(", ")} in it` });
  return false;
}

export async function installAddon(context: ActionContext): Promise<void> {
  const { wanted, record, position } = addonOf(context);
  if (!wanted) throw new Error(`install-addon was planned for ${context.action.addon}, which is not wanted`);
  const { name, digest } = wanted;
  const api = await apiOf(context);
  const fail = failingAs(`the add-on ${name}`);
  const { effects, install } = await prepare(context, api, wanted).catch(fail);
  if (!isAsPlanned(context, effects)) return;
  const next = {
    name,
    position,
    ...("helm" in wanted && { helmNamespace: wanted.helm.namespace, labelled: true }),
    objects: [...(record ? leftOver(record, wanted) : []), ...("objects" in wanted ? wanted.objects.map(nameOf) : [])],
  };
  // First, so that what a failed run has made can still be pruned.
  await saveAddonRecord(api, { ...next, digest: "" });
  await install?.().catch(fail);
  await saveAddonRecord(api, { ...next, digest });
}

async function prepare(
  context: ActionContext,
  api: KubeClient,
  wanted: WantedAddon,
): Promise<{ effects: Effects; install?: () => Promise<void> }> {
  const { session } = context;
  if ("objects" in wanted) {
    const effects = await effectsOfApplying(api, wanted.objects, await recordedSince(context, api));
    return { effects, install: () => applyManifests(api, wanted.objects, effects.foreign, session.signal) };
  }
  if ("helm" in wanted) {
    const found = await readRelease(api, wanted.name, wanted.helm.namespace);
    const refusal = refusalToUpgrade(context, found);
    if (refusal) return { effects: { losses: [], refusal } };
    const release = await clearLeftover(api, found);
    await labelRelease(api, release);
    return {
      effects: await effectsOfUpgrade(context, wanted, release, { afresh: true }),
      install: () => withChart(context, wanted.helm, (access, helm) => installRelease(access, wanted.name, helm)),
    };
  }
  const install = async (): Promise<void> => {
    const { warnings } = await installWebhook(api, {}, session.signal);
    for (const text of warnings) session.emit({ type: "warning", text });
  };
  return { effects: { losses: [] }, install };
}

export async function removeAddon(context: ActionContext): Promise<void> {
  const { wanted, record } = addonOf(context);
  if (!record) throw new Error(`remove-addon was planned for ${context.action.addon}, which has no record`);
  const { name } = record;
  const api = await apiOf(context);
  const fail = failingAs(`the add-on ${name}`);
  const removal = await effectsOfRemoval(context, record).catch(fail);
  if (!isAsPlanned(context, removal)) return;
  const { release, doomed = [], spared = [] } = removal;
  if (release) await withHelm(context, (access) => uninstallRelease(access, name, release.namespace)).catch(fail);
  if (name === appName) await uninstallWebhook(api, {}, context.session.signal);
  for (const object of holdersFirst(doomed).reverse()) await deleteObject(api, object).catch(fail);
  for (const text of spared) context.session.emit({ type: "warning", text });
  if (wanted && "objects" in wanted) await saveAddonRecord(api, { ...record, objects: wanted.objects.map(nameOf) });
  else await deleteAddonRecord(api, name);
}
