import pLimit from "p-limit";
import { hasStatus, HttpError } from "../../clients/http.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { pathOf, type Manifest } from "../../clients/kube/objects.ts";
import { failingAs, KeeladmError } from "../../errors.ts";
import { filesConfigMap, fixedManifests } from "../../faketime/manifests.ts";
import { deploymentPath, registrationPath } from "../../faketime/names.ts";
import type { Difference } from "../../kubeadm/differences.ts";
import { allFinished, waitUntilClear } from "../../wait.ts";
import { confirmedEdits, likelyEdits, suspectedEdits } from "./drift-check.ts";
import { expires, isIgnored, type Expected, type Stored } from "./drift-rules.ts";
import { describeRefusal, differenceOf } from "./drift-text.ts";
import { recreate, rehearse, restore } from "./drift-writes.ts";
import {
  describeObject,
  holdersFirst,
  isHolderOf,
  locate,
  locator,
  nameOf,
  notServed,
  readObjects,
  type Located,
} from "./objects.ts";
import {
  deployedOf,
  isChangedByHand,
  isForeign,
  isInstalled,
  isUnsettled,
  readRelease,
  type Deployed,
} from "./release.ts";
import type { WantedAddon } from "./wanted.ts";

/** An object of an add-on that someone has edited or deleted. */
export interface Drift {
  readonly object: string;
  readonly deleted: boolean;
  /** From the live value to the wanted one. Safe to print. */
  readonly values: readonly Difference[];
  /** Why it cannot be put back, or cannot be read. That is a warning and no work: `repairDrift` passes over it. */
  readonly refusal?: string;
  /** A function, so that a drift which is printed or saved holds no Secret. */
  readonly expected: () => Expected;
}

/** The add-on as a whole is not as keeladm left it, and installing it again is the repair. */
export type Reinstall = "uninstalled" | "changed-by-hand";

/** As many as the client has connections. */
const requestsAtOnce = 3;

/**
 * Changes nothing. For an add-on that is installed, and whose digest is unchanged. Only its `record` tells a release
 * of the first version from someone else's, since neither has labels.
 */
export async function findDrift(
  api: KubeClient,
  addon: WantedAddon,
  record: Parameters<typeof isForeign>[1] = {},
): Promise<Drift[] | Reinstall> {
  if ("fakeTime" in addon) return (await hasFakeTime(api)) ? [] : "uninstalled";
  if ("objects" in addon)
    return driftOf(
      api,
      addon.objects.map((manifest) => ({ manifest, manager: "keeladm", serverSide: true })),
    );
  const release = await readRelease(api, addon.name, addon.helm.namespace);
  if (!isInstalled(release)) return "uninstalled";
  if (isUnsettled(release) || isForeign(release, record)) return [];
  if (isChangedByHand(release)) return "changed-by-hand";
  const deployed = deployedOf(release);
  if (!deployed) return [];
  const { objects, serverSide } = deployed;
  const byHelm = (manifest: Manifest): Expected => ({ manifest, manager: "helm", serverSide });
  const drift = await driftOf(api, objects.map(byHelm));
  const lost = await lostDefinitions(api, deployed, drift);
  return lost.length > 0 ? driftOf(api, [...lost, ...objects].map(byHelm)) : drift;
}

/** An upgrade makes nothing of `crds/`, so one of those is known to be lost only if the release had objects of it. */
async function lostDefinitions(api: KubeClient, deployed: Deployed, drift: readonly Drift[]): Promise<Manifest[]> {
  const homeless = drift
    .filter(({ deleted, refusal }) => deleted && refusal)
    .map(({ expected }) => expected().manifest);
  if (homeless.length === 0) return [];
  const needed = deployed
    .definitions()
    .filter((definition) => homeless.some((each) => isHolderOf(definition, nameOf(each))));
  const present = await readObjects(api, needed.map(nameOf));
  return needed.filter((definition) => !present.some(({ name }) => name === definition.metadata.name));
}

async function hasFakeTime(api: KubeClient): Promise<boolean> {
  const paths = [registrationPath, deploymentPath, ...[filesConfigMap, ...fixedManifests].map(pathOf)];
  return (await allFinished(paths.map((path) => api.get(path)))).every(Boolean);
}

/** A server that gives no answer at all fails the plan. */
function refusalIn(error: unknown, { manifest }: Expected): string {
  if (!(error instanceof HttpError) || error.status === undefined) throw error;
  return describeRefusal(manifest, error.message);
}

type Finding = Pick<Drift, "deleted" | "refusal"> & {
  readonly values?: readonly Difference[];
  readonly lacksHolder?: boolean;
};

async function driftOf(api: KubeClient, all: readonly Expected[]): Promise<Drift[]> {
  const [place, limit] = [locator(api), pLimit(requestsAtOnce)];
  // Of two manifests for one object, the last was applied last.
  const distinct = new Map(all.map((expected) => [JSON.stringify(nameOf(expected.manifest)), expected]));
  const look = async (expected: Expected): Promise<(Finding & { name: string; expected: Expected })[]> => {
    const name = nameOf(expected.manifest);
    try {
      const located = await place(expected.manifest);
      const finding = await examine(api, expected, located);
      return finding ? [{ ...finding, name: describeObject({ ...name, ...located }), expected }] : [];
    } catch (error) {
      const refusal = `it cannot be read: ${refusalIn(error, expected)}`;
      return [{ deleted: false, refusal, name: describeObject(name), expected }];
    }
  };
  const watched = [...distinct.values()].filter(({ manifest }) => !isIgnored(manifest));
  const findings = (await allFinished(watched.map((expected) => limit(look, expected)))).flat();
  const returning = findings
    .filter(({ deleted, refusal }) => deleted && !refusal)
    .map(({ expected }) => expected.manifest);
  return findings.map(({ name, deleted, values = [], refusal, lacksHolder, expected }) => ({
    object: name,
    deleted,
    values,
    ...(refusal &&
      !(lacksHolder && returning.some((holder) => isHolderOf(holder, nameOf(expected.manifest)))) && { refusal }),
    expected: () => expected,
  }));
}

async function examine(
  api: KubeClient,
  expected: Expected,
  located: Located | undefined,
): Promise<Finding | undefined> {
  const { manifest } = expected;
  if (!located) {
    // The manifest's version may have been retired since, and its fields cannot be compared with another's.
    const isGone = !expires(manifest) && (await readObjects(api, [nameOf(manifest)])).length === 0;
    return isGone ? { deleted: true, refusal: notServed(manifest), lacksHolder: true } : undefined;
  }
  const live = await api.get<Stored>(located.path);
  if (!live) {
    if (expires(manifest)) return undefined;
    return recreate(api, expected, located, { dryRun: true }).then(
      () => ({ deleted: true }),
      (error: unknown) => ({ deleted: true, refusal: refusalIn(error, expected), lacksHolder: hasStatus(error, 404) }),
    );
  }
  const suspected = await suspectedEdits(api, expected, located, live);
  if (!suspected) return undefined;
  const { edits, ...outcome } = await rehearse(api, located, live, suspected.restored).then(
    (rehearsed) => ({ edits: confirmedEdits(suspected.edits, live, rehearsed) }),
    (error: unknown) => ({ edits: likelyEdits(suspected.edits), refusal: refusalIn(error, expected) }),
  );
  const values = edits.map((edit) => differenceOf(manifest, live, edit));
  return values.length > 0 ? { deleted: false, values, ...outcome } : undefined;
}

/** Deletes nothing. An object that has come or gone since `findDrift` is left to the next plan. */
export async function repairDrift(api: KubeClient, drift: readonly Drift[], signal: AbortSignal): Promise<void> {
  const work = drift
    .filter(({ refusal }) => !refusal)
    .map((each) => ({ ...each, kind: each.expected().manifest.kind }));
  for (const { object, deleted, expected } of holdersFirst(work)) {
    signal.throwIfAborted();
    const attempt = (): Promise<string | undefined> =>
      repair(api, expected(), deleted).catch((error: unknown) => {
        const refusal = refusalIn(error, expected());
        // A kind is served a moment after it has been defined, and a controller may write between read and patch.
        if (hasStatus(error, 404, 409)) return refusal;
        throw new KeeladmError(refusal);
      });
    await waitUntilClear(attempt, { what: "its repair", seconds: 30, signal }).catch(failingAs(object));
  }
}

/** Returns what is in the way, if anything is. */
async function repair(api: KubeClient, expected: Expected, deleted: boolean): Promise<string | undefined> {
  const located = await locate(api, expected.manifest);
  if (!located) return deleted ? notServed(expected.manifest) : undefined;
  const live = await api.get<Stored>(located.path);
  if (deleted && !live) await recreate(api, expected, located, { dryRun: false });
  if (deleted || !live) return undefined;
  const suspected = await suspectedEdits(api, expected, located, live);
  if (suspected) await restore(api, expected, located, live, suspected.restored);
  return undefined;
}
