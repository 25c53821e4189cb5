// Taking a running cluster back in time. Its control planes are saved and cleared, and from there it is any other restore.
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { onHost } from "../../engine/change.ts";
import type { SourceRequest } from "../../engine/context.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError } from "../../errors.ts";
import { components } from "../../kubeadm/paths.ts";
import { readExisting, type NamedFile } from "../../node/named-files.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Probe } from "../../node/probes.ts";
import { setFileAside } from "../../node/set-aside.ts";
import { formatBytes } from "../../sizes.ts";
import {
  hasJoined,
  isReached,
  type ClusterState,
  type ListedNode,
  type ReachedNode,
} from "../../state/cluster-state.ts";
import { hasRunEtcd } from "../../state/membership.ts";
import { memberOf } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { provideRestorer } from "../etcd/restorer.ts";
import type { SnapshotOrigin } from "../etcd/snapshot-keys.ts";
import { backupLayout, type BackupManifest } from "../etcd/snapshot-manifest.ts";
import { originOf } from "../etcd/snapshot-origin.ts";
import { takeSnapshot } from "../etcd/snapshot-taking.ts";
import { clearNode } from "../membership/reset.ts";
import { sourceRequestOf } from "../software/supply.ts";
import type { OpenBackup } from "./backup-file.ts";
import { membersAmong, type OldMembers } from "./old-members.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    /** A restore has set etcd's data aside on it, at some time. */
    readonly wasClearedForRestore?: boolean;
  }
}

export const restoreProbe: Probe = {
  commands: { clearedForRestore: `compgen -G '${nodePaths.state}/etcd-before-restore-*'` },
  parse: (text) => ({ wasClearedForRestore: text("clearedForRestore") !== "" }),
};

/** For `apply`. Between the clearing of the control planes and their start, they would pass for hosts to found a new cluster on. */
export function unfinishedRestoreProblems({ unfounded, controlPlanes }: ClusterState): Problem[] {
  const isRestored = ({ membership, facts }: ListedNode): boolean =>
    membership === "founder" && facts?.hasEtcdData === true;
  const wereCleared = controlPlanes.filter(isReached).some(({ facts }) => facts.wasClearedForRestore);
  if (!unfounded || !wereCleared || controlPlanes.every(isRestored)) return [];
  const message = "a restore has set the control planes' data aside, and they do not all have a backup's in its place";
  const hint = "Run `keeladm restore --in-place` again. `keeladm backup list` also has the state from before it.";
  return [{ message, hint, unsafe: true }];
}

/** The members of now and of the backup that this restore does not stop by itself. */
export function unlistedMembers(state: ClusterState, { members }: BackupManifest, ca: string): OldMembers | undefined {
  const from = state.controlPlanes.find(isReached);
  const backends = state.controlPlanes.flatMap(({ facts }) => facts?.backends ?? []);
  const others = membersAmong(backends, [...members, ...(state.etcd ?? [])], state.controlPlanes);
  return from && { from: from.name, members: others, ca };
}

const savePresent = onHost<{ node: string; origin: SnapshotOrigin }>(
  "save-present-state",
  async (host, { node, origin }, { emit }) => {
    // A run that is repeated must not push out what the first one saved.
    const { path } = await takeSnapshot(host, { ...origin, kind: "before-restore", keep: 1000 });
    emit({ type: "note", text: `saved the present state as ${node}:${path.replace(/.*\/|\.db$/g, "")}` });
  },
);

/** On every control plane, so that the way back depends on no one host. */
export const presentState: Resource = {
  name: "etcd",
  diff(state) {
    const running = state.controlPlanes.filter((node) => hasJoined(node) && memberOf(node, state.etcd)?.healthy);
    const description = { reason: "a restore follows, and this is the way back", once: true };
    const isUnsaved = running.length === 0 && state.controlPlanes.some(hasJoined);
    return {
      changes: running.map((node) =>
        savePresent(node, { node: node.name, origin: originOf(state, node) }, description),
      ),
      warnings: isUnsaved ? ["etcd is not well, so no snapshot of it is taken; its data is set aside as it is"] : [],
    };
  },
};

const freeBytesScript = `\necho $(($(stat -f -c '%a * %S' ${nodePaths.state})))`;

const prepareRestore = onHost<{ backup: OpenBackup; source: SourceRequest | undefined }>(
  "prepare-restore",
  async (host, { backup, source }, { supply }) => {
    // The snapshot, and the data that is made from it.
    const needed = 2 * (await stat(join(backup.folder, backupLayout.snapshot))).size;
    if (Number(await run(host, script(freeBytesScript))) < needed)
      throw new KeeladmError(`it needs ${formatBytes(needed)} free in ${nodePaths.state}`, {
        hint: "Nothing has been stopped. Make room, and run the restore again.",
      });
    if (source) await provideRestorer(host, () => supply.source(source));
  },
);

const runningOf = ({ controlPlanes }: ClusterState): ReachedNode[] =>
  controlPlanes.filter(isReached).filter((node) => hasRunEtcd(node) || node.record !== undefined);

/** What could fail the restore is tried while the cluster still serves. */
export const preparedControlPlanes = (backup: OpenBackup): Resource => ({
  name: "etcd",
  diff: (state) => ({
    changes: runningOf(state).map((node) => {
      // One that goes back to another version has the wrong etcd to ask.
      const isSame =
        hasJoined(node) && node.record?.controlPlane?.kubernetesVersion === state.configuration.kubernetesVersion;
      const source = isSame ? sourceRequestOf(state, node.facts) : undefined;
      return prepareRestore(
        node,
        { backup, source },
        { reason: "it needs room for the backup, and etcd's tool", once: true },
      );
    }),
  }),
});

const stopControlPlane = onHost("stop-control-plane", (host) => clearNode(host, "restore"));

/** All have stopped before any gets the backup's data, so that two histories never serve at once. */
export const stoppedControlPlanes: Resource = {
  name: "control-plane",
  diff: (state) => ({
    changes: runningOf(state).map((node) =>
      stopControlPlane(node, undefined, {
        reason: "the API is away until the restore ends; its keys and etcd's data are set aside",
        restarts: [...components, "its other pods"],
        removes: true,
        once: true,
      }),
    ),
  }),
};

/** The backup's Secrets can be read only with its own key file. */
export async function setRivalKeysAside(host: Host, files: readonly NamedFile[]): Promise<void> {
  for (const { path, content } of files.filter(({ encryptsSecrets }) => encryptsSecrets)) {
    const [own] = await readExisting(host, [path]);
    if (own && !own.content.equals(content)) await run(host, exclusively(script(setFileAside("restore"), path)));
  }
}
