import type { KubeClient } from "../../clients/kube/client.ts";
import type { Manifest, ObjectName } from "../../clients/kube/objects.ts";
import type { RefusedError } from "../../errors.ts";
import { lossesOf, type Loss } from "./losses.ts";
import { overwrittenBy } from "./manifests.ts";
import { describeObject, isHolderOf, isNamedBy, isNamespace, nameOf, readObjects, type LiveObject } from "./objects.ts";
import { releaseOf, wasMade } from "./ownership.ts";
import { describeRelease, hasKeepPolicy, objectsBefore, type ChartObject, type Release } from "./release.ts";
import { objectsOf, type WantedAddon } from "./wanted.ts";

/** What installing or removing an add-on would do to the cluster as it is now, beyond what its file says. */
export interface Effects {
  readonly losses: readonly Loss[];
  /** Objects of others in which it replaces a value. */
  readonly overwritten?: readonly string[];
  /** What has left the file and is not deleted, each with its reason. */
  readonly spared?: readonly string[];
  /** Of the chart that runs now. */
  readonly chartVersion?: string | undefined;
  readonly refusal?: RefusedError | undefined;
  /** Why the losses are not known yet. */
  readonly unknown?: string;
}

/** When the oldest record that lists an object was created. */
export type RecordedSince = (object: LiveObject) => string | undefined;

export async function effectsOfApplying(
  api: KubeClient,
  objects: readonly Manifest[],
  since: RecordedSince,
): Promise<Effects & { readonly foreign: readonly LiveObject[] }> {
  const foreign = (await readObjects(api, objects.map(nameOf))).filter((live) => !wasMade(live, since(live)));
  const overwritten = await overwrittenBy(api, objects, foreign);
  const isSecret = ({ group, kind }: ObjectName): boolean => !group && kind === "Secret";
  return {
    foreign,
    overwritten: overwritten.map(describeObject),
    losses: overwritten
      .filter(isSecret)
      .map((live) => ({ object: describeObject(live), detail: "its present values" })),
  };
}

/** Why an object that has left an add-on's manifests must stay. */
function reasonToSpare(
  live: LiveObject,
  wanted: readonly WantedAddon[],
  recordedSince: string | undefined,
): string | undefined {
  if (!wasMade(live, recordedSince)) return "keeladm did not make it";
  const user = wanted.find(
    (addon) =>
      objectsOf(addon).some((name) => isNamedBy(live, name) || isHolderOf(live, name)) ||
      ("helm" in addon && isNamespace(live) && addon.helm.namespace === live.name),
  );
  return user && `the add-on ${user.name} needs it`;
}

export async function effectsOfPruning(
  api: KubeClient,
  leftOver: readonly ObjectName[],
  wanted: readonly WantedAddon[],
  since: RecordedSince,
): Promise<Effects & { readonly doomed: readonly LiveObject[] }> {
  const judged = (await readObjects(api, leftOver)).map((live) => ({
    live,
    reason: reasonToSpare(live, wanted, since(live)),
  }));
  const doomed = judged.filter(({ reason }) => !reason).map(({ live }) => live);
  const spared = judged.flatMap(({ live, reason }) => (reason ? `${describeObject(live)} stays, since ${reason}` : []));
  return { doomed, spared, losses: await lossesOf(api, doomed) };
}

/** Here Helm goes by the policy on the live object. */
export async function lossesOfUpgrade(
  api: KubeClient,
  release: Release,
  next: readonly ChartObject[],
  wanted: readonly WantedAddon[],
): Promise<Loss[]> {
  const dropped = objectsBefore("upgrade", release).filter((old) => !next.some((name) => isNamedBy(old, name)));
  const doomed = (await readObjects(api, dropped)).filter(
    (live) => !hasKeepPolicy(live) && !next.some((name) => isNamedBy(live, name)),
  );
  return lossesByHelm(api, release, doomed, wanted);
}

/** Here it goes by the policy in the chart. */
export async function lossesOfUninstall(
  api: KubeClient,
  release: Release,
  wanted: readonly WantedAddon[],
): Promise<Loss[]> {
  const deleted = objectsBefore("uninstall", release).filter(({ kept }) => !kept);
  return lossesByHelm(api, release, await readObjects(api, deleted), wanted);
}

/** Helm deletes by name, whoever has the object by then. */
async function lossesByHelm(
  api: KubeClient,
  release: Release,
  doomed: readonly LiveObject[],
  wanted: readonly WantedAddon[],
): Promise<Loss[]> {
  const losses = await lossesOf(api, doomed);
  const others = doomed.flatMap((live): Loss[] => {
    const object = describeObject(live);
    if (losses.some((loss) => loss.object === object)) return [];
    const user = wanted.find((addon) => objectsOf(addon).some((name) => isNamedBy(live, name)));
    if (user) return [{ object, detail: `which the add-on ${user.name} holds too` }];
    return releaseOf(live) === describeRelease(release)
      ? []
      : [{ object, detail: "which is no longer this release's" }];
  });
  return [...losses, ...others];
}
