import { isDeepStrictEqual } from "node:util";
import type { KubeClient } from "../../clients/kube/client.ts";
import { isBeingDeleted, type Manifest } from "../../clients/kube/objects.ts";
import { compareObject, isIgnored, type Expected, type Stored } from "./drift-rules.ts";
import { valueAt, type Edit } from "./edits.ts";
import type { Located } from "./objects.ts";
import { releaseOf } from "./ownership.ts";

export interface Suspicion {
  readonly edits: readonly Edit[];
  readonly restored: Stored;
}

async function isAutoscaled(api: KubeClient, { kind, metadata }: Manifest, { namespace }: Located): Promise<boolean> {
  if (!namespace) return false;
  type Target = { kind: string; name: string };
  const { items } = await api.list(
    `/apis/autoscaling/v2/namespaces/${encodeURIComponent(namespace)}/horizontalpodautoscalers`,
    ({ spec }: { spec: { scaleTargetRef: Target } }) => spec.scaleTargetRef,
  );
  return items.some((target) => target.kind === kind && target.name === metadata.name);
}

/** What looks edited in an object. Only the server can tell which of that is merely written in another way. */
export async function suspectedEdits(
  api: KubeClient,
  expected: Expected,
  located: Located,
  live: Stored,
): Promise<Suspicion | undefined> {
  const owner = releaseOf(live);
  const hasMoved =
    expected.manager === "helm" && owner !== undefined && owner !== releaseOf(expected.manifest as Stored);
  if (isBeingDeleted(live) || isIgnored(live) || hasMoved) return undefined;
  const first = compareObject(expected, live, false);
  const isScaled = first.edits.some(({ path }) => isDeepStrictEqual(path, ["spec", "replicas"]));
  const { edits, restored } =
    isScaled && (await isAutoscaled(api, live, located)) ? compareObject(expected, live, true) : first;
  return edits.length > 0 ? { edits, restored: restored as Stored } : undefined;
}

/** Those that a repair would change, each with the value that the server would store. */
export const confirmedEdits = (edits: readonly Edit[], live: Stored, rehearsed: Stored): Edit[] =>
  edits
    .map((edit) => ({ ...edit, wanted: valueAt(rehearsed, edit.path) }))
    .filter(({ path, wanted }) => !isDeepStrictEqual(wanted, valueAt(live, path)));

/** For when the server will not rehearse. It drops most fields that are false or zero. */
export const likelyEdits = (edits: readonly Edit[]): Edit[] =>
  edits.filter(({ live, wanted }) => live !== undefined || Boolean(wanted));
