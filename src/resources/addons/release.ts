import { gunzipSync } from "node:zlib";
import { parseAllDocuments } from "yaml";
import type { KubeClient } from "../../clients/kube/client.ts";
import type { KubeObject, Manifest, ObjectName, TextMap } from "../../clients/kube/objects.ts";
import { KeeladmError, RefusedError } from "../../errors.ts";
import { isDefinition, nameOf } from "./objects.ts";
import { withRelease } from "./ownership.ts";
import { likeKubectl } from "./yaml-dialect.ts";

/** One of the Secrets in which Helm 3 and Helm 4 keep a release. */
export interface Revision {
  readonly number: number;
  readonly status: string;
  readonly metadata: KubeObject["metadata"];
  /** Helm's own record, packed. */
  readonly content: string;
}

export interface Release {
  readonly name: string;
  readonly namespace: string;
  /** The oldest first. Empty if there is no such release. */
  readonly revisions: readonly Revision[];
}

export interface ChartObject extends ObjectName {
  /** Its template tells Helm to leave it behind. */
  readonly kept: boolean;
}

const addonLabel = "keeladm/addon";
/**
 * Helm copies labels to the next revision, whoever starts it, and a rollback copies older ones. So this holds the
 * number of the revision that keeladm started, and is true of no other.
 */
const revisionLabel = "keeladm/revision";

export const describeRelease = ({ namespace, name }: Release): string => `${namespace}/${name}`;
const secretsOf = ({ namespace }: Pick<Release, "namespace">): string => `/api/v1/namespaces/${namespace}/secrets`;

export async function readRelease(api: KubeClient, name: string, namespace: string): Promise<Release> {
  const pick = ({ metadata, data }: KubeObject & { data?: TextMap }): Revision => ({
    number: Number(metadata.labels?.version),
    status: metadata.labels?.status ?? "unknown",
    metadata,
    content: data?.release ?? "",
  });
  const { items } = await api.list(secretsOf({ namespace }), pick, { labelSelector: `owner=helm,name=${name}` });
  return { name, namespace, revisions: items.sort((a, b) => a.number - b.number) };
}

/** For `--labels`. */
export const labelsOfNext = ({ name, revisions }: Release): string =>
  `${addonLabel}=${name},${revisionLabel}=${(revisions.at(-1)?.number ?? 0) + 1}`;

export const isInstalled = ({ revisions }: Release): boolean =>
  (revisions.at(-1)?.status ?? "uninstalled") !== "uninstalled";

/** After `helm uninstall --keep-history`, the old revisions say nothing of who installs the next. */
function hasLabel({ revisions }: Release, label: string): boolean {
  const since = revisions.slice(revisions.findLastIndex(({ status }) => status === "uninstalled") + 1);
  return since.some(({ metadata }) => metadata.labels?.[label] !== undefined);
}

const isOwn = ({ number, metadata }: Revision): boolean => metadata.labels?.[revisionLabel] === `${number}`;

/** Whether someone has upgraded or rolled back after keeladm. Of a release with no labels, that cannot be known. */
export function isChangedByHand(release: Release): boolean {
  const last = release.revisions.at(-1);
  return last !== undefined && hasLabel(release, revisionLabel) && !isOwn(last);
}

/** Whether a Helm is at work on the release, or was killed at it. */
export const isUnsettled = (release: Release): boolean =>
  pendingRevision(release) !== undefined || release.revisions.at(-1)?.status === "uninstalling";

/** Whether a release is installed that is not keeladm's. A record of the first version vouches for one with no label. */
export function isForeign(release: Release, record: { readonly labelled?: boolean | undefined } | undefined): boolean {
  return isInstalled(release) && !hasLabel(release, addonLabel) && (!record || record.labelled === true);
}

export function foreignRefusal(release: Release): RefusedError {
  const { name, namespace } = release;
  return new RefusedError(`the release ${describeRelease(release)} exists, and keeladm did not install it`, {
    hint:
      "Give the add-on another name. Or hand the release over, which replaces its values with the file's: " +
      `kubectl label secrets -n ${namespace} -l owner=helm,name=${name} ${addonLabel}=${name}`,
  });
}

function pendingRevision({ revisions }: Release): Revision | undefined {
  const last = revisions.at(-1);
  return last?.status.startsWith("pending-") ? last : undefined;
}

/** What a Helm of keeladm's has left that was killed. The cluster's lock says that no other run is at work. */
export function leftoverOf(release: Release): Revision | undefined {
  const pending = pendingRevision(release);
  return pending && isOwn(pending) && pending.status !== "pending-rollback" ? pending : undefined;
}

/** Set if someone else's Helm may be running. Nothing tells that from one that was killed. */
export function busyRefusal(release: Release): RefusedError | undefined {
  const pending = pendingRevision(release);
  if (!pending || leftoverOf(release)) return undefined;
  const { number, status, metadata } = pending;
  const message = `revision ${number} of the release ${describeRelease(release)} is ${status}, and keeladm did not start it`;
  return new RefusedError(message, {
    hint:
      `It began at ${metadata.creationTimestamp}. Wait for that Helm to end. If it was killed: ` +
      `kubectl delete secret -n ${release.namespace} ${metadata.name}`,
  });
}

/** While a revision is pending, every later Helm refuses to start. Returns the release without it. */
export async function clearLeftover(api: KubeClient, release: Release): Promise<Release> {
  const leftover = leftoverOf(release);
  if (!leftover) return release;
  const { name, uid, resourceVersion } = leftover.metadata;
  const body = { preconditions: { uid, resourceVersion } };
  await api.send({ method: "DELETE", path: `${secretsOf(release)}/${name}`, body });
  return { ...release, revisions: release.revisions.slice(0, -1) };
}

export async function labelRelease(api: KubeClient, release: Release): Promise<void> {
  const last = release.revisions.at(-1);
  if (!last || !isInstalled(release) || last.metadata.labels?.[addonLabel]) return;
  await api.patch(`${secretsOf(release)}/${last.metadata.name}`, {
    metadata: { labels: { [addonLabel]: release.name } },
  });
}

/** Helm uninstalls what the last revision holds, and an upgrade compares with the last that was deployed. */
export function objectsBefore(change: "upgrade" | "uninstall", release: Release): ChartObject[] {
  const deployed = change === "upgrade" ? release.revisions.findLast(({ status }) => status === "deployed") : undefined;
  const revision = deployed ?? release.revisions.at(-1);
  return revision && isInstalled(release) ? chartObjects(unpack(revision).manifest ?? "", release.namespace) : [];
}

/** What Helm wrote to the cluster for a revision. */
export interface Deployed {
  readonly objects: readonly Manifest[];
  readonly serverSide: boolean;
  /** Those of the chart's `crds/` folder, which Helm makes at the first install and then leaves alone. */
  readonly definitions: () => Manifest[];
}

/** `undefined` unless the last revision is deployed: after one that failed, the objects are partly of each. */
export function deployedOf({ name, namespace, revisions }: Release): Deployed | undefined {
  const last = revisions.at(-1);
  if (last?.status !== "deployed") return undefined;
  const { manifest = "", apply_method: method, chart } = unpack(last);
  return {
    objects: parseChart(manifest, namespace).map((object) => withRelease(object, name, namespace)),
    serverSide: method === "ssa",
    definitions: () =>
      (chart?.files ?? [])
        .filter((file) => /^crds\/.*\.(ya?ml|json)$/i.test(file.name))
        .flatMap(({ data }) => parseChart(Buffer.from(data ?? "", "base64").toString(), namespace))
        .filter(isDefinition),
  };
}

interface HelmRecord {
  readonly manifest?: string;
  readonly apply_method?: string;
  readonly chart?: {
    readonly metadata?: { readonly version?: string };
    readonly files?: readonly { readonly name: string; readonly data: string | null }[] | null;
  };
}

export function chartVersionOf({ revisions }: Release): string | undefined {
  const deployed = revisions.findLast(({ status }) => status === "deployed");
  return deployed && unpack(deployed).chart?.metadata?.version;
}

function unpack({ content, metadata }: Revision): HelmRecord {
  try {
    const packed = Buffer.from(Buffer.from(content, "base64").toString(), "base64");
    return JSON.parse(gunzipSync(packed).toString()) as HelmRecord;
  } catch {
    // The cause may quote the release's values.
    throw new KeeladmError(`Helm's Secret ${metadata.namespace}/${metadata.name} cannot be read`);
  }
}

/** As lenient as Helm, which takes repeated keys and documents that hold only comments. */
function parseChart(manifest: string, releaseNamespace: string): Manifest[] {
  type Document = Partial<Manifest> | null;
  return parseAllDocuments(manifest, { version: "1.1", customTags: likeKubectl, uniqueKeys: false, logLevel: "silent" })
    .map((document) => document.toJS({ maxAliasCount: -1 }) as Document)
    .flatMap((value) => (Array.isArray(value?.items) && !value.metadata?.name ? (value.items as Document[]) : [value]))
    .filter((value): value is Manifest => Boolean(value?.apiVersion && value.kind && value.metadata?.name))
    .map((object) => ({
      ...object,
      metadata: { ...object.metadata, namespace: object.metadata.namespace || releaseNamespace },
    }));
}

export const chartObjects = (manifest: string, releaseNamespace: string): ChartObject[] =>
  parseChart(manifest, releaseNamespace).map((object) => ({ ...nameOf(object), kept: hasKeepPolicy(object) }));

export const hasKeepPolicy = ({
  metadata,
}: {
  readonly metadata: Pick<KubeObject["metadata"], "annotations">;
}): boolean => metadata.annotations?.["helm.sh/resource-policy"] === "keep";
