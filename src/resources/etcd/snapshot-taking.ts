import { isDeepStrictEqual } from "node:util";
import { script, type Host } from "../../clients/host/host.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { ConnectionError } from "../../clients/ssh/errors.ts";
import { KeeladmError } from "../../errors.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { printProcessId } from "../../node/components.ts";
import { nodePaths } from "../../node/paths.ts";
import finishText from "./snapshot-finish.sh";
import { keepKeys, keysFolderOf, readPresentKeys, type SnapshotKeys, type SnapshotOrigin } from "./snapshot-keys.ts";
import { timeOfName } from "./snapshot-manifest.ts";
import snapshotText from "./snapshot.sh";

const draft = { draft_name: "draft.db" };

const takeScript = shell(
  snapshotText,
  { snapshots_dir: nodePaths.snapshots, etcd_pki: `${kubeadmPaths.pki}/etcd`, ...draft },
  `etcd_process_id() { ${printProcessId("etcd")}; }`,
);

const finishScript = shell(finishText, draft);

export interface Snapshot {
  /** On its host. */
  readonly path: string;
  /** Those of its time, or why it has none. */
  readonly keys: SnapshotKeys | KeeladmError;
}

export interface WholeSnapshot extends Snapshot {
  readonly keys: SnapshotKeys;
}

export interface SnapshotRequest extends SnapshotOrigin {
  /** Starts its name, such as `scheduled`. */
  readonly kind: string;
  /** How many of that kind stay, with this one. */
  readonly keep: number;
}

const attempts = 3;

/**
 * Saves etcd on a control plane, with the keys beside it. They are read before and after, since a rotation may drop a key
 * that the data needs, or add one. Where they cannot be had, the data alone is still worth keeping.
 */
export async function takeSnapshot(host: Host, request: SnapshotRequest): Promise<Snapshot> {
  const readKeys = (): Promise<Snapshot["keys"]> =>
    readPresentKeys(host, request, "").catch((error: unknown) => {
      if (error instanceof KeeladmError && !(error instanceof ConnectionError)) return error;
      throw error;
    });
  for (let left = attempts - 1; ; left--) {
    const before = await readKeys();
    const path = (await run(host, script(takeScript, request.kind))).trim();
    const keys = before instanceof Error ? before : keysIfSteady(before, await readKeys(), path);
    if (!keys && left > 0) {
      await discardSnapshot(host, path);
      continue;
    }
    if (keys && !(keys instanceof Error)) await keepKeys(host, path, keys);
    await run(host, script(finishScript, path, `${request.keep}`));
    return { path, keys: keys ?? new KeeladmError(`the cluster's keys changed during each of ${attempts} snapshots`) };
  }
}

function keysIfSteady(before: SnapshotKeys, after: Snapshot["keys"], path: string): SnapshotKeys | undefined {
  const manifest = { ...before.manifest, createdAt: new Date(timeOfName(path)).toISOString() };
  return isDeepStrictEqual(before, after) ? { ...before, manifest } : undefined;
}

/** The same, for a snapshot that is no use without its keys. */
export async function takeWholeSnapshot(host: Host, request: SnapshotRequest): Promise<WholeSnapshot> {
  const { path, keys } = await takeSnapshot(host, request);
  if (!(keys instanceof Error)) return { path, keys };
  await discardSnapshot(host, path);
  throw keys;
}

/** For a backup. The snapshot stays on the host only while `use` runs. */
export async function withSnapshot<T>(
  host: Host,
  origin: SnapshotOrigin,
  use: (snapshot: WholeSnapshot) => Promise<T>,
): Promise<T> {
  const snapshot = await takeWholeSnapshot(host, { ...origin, kind: "backup", keep: 2 });
  // One that cannot be removed makes way for a later one.
  return use(snapshot).finally(() => discardSnapshot(host, snapshot.path).catch(() => {}));
}

async function discardSnapshot(host: Host, path: string): Promise<void> {
  await attempt(host, ["rm", "-rf", "--", path, keysFolderOf(path)]);
}
