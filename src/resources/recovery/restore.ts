import { join } from "node:path";
import { streamedFile, upload, writeFiles } from "../../clients/host/files.ts";
import { script } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { onHost, type Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { describeDifference, differences, isFixedAtCreation } from "../../kubeadm/differences.ts";
import { encryptionFlag, encryptsSecrets, hasEncryptionFlag } from "../../kubeadm/encryption.ts";
import type { Member } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { safeguardsIn } from "../../kubeadm/safeguards.ts";
import { minorOf } from "../../kubeadm/versions.ts";
import { controlPlaneFiles, withKeyModes, type KubeadmSettings } from "../../node/kubeadm-files.ts";
import { recordFile, type Founding, type Identity } from "../../node/records.ts";
import { setSnapshotsAside } from "../../node/set-aside.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { isReached, silenceAmong, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { generationAfter, type NewHistory } from "../../state/generations.ts";
import { hasRunEtcd } from "../../state/membership.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import type { Problem } from "../../state/problem.ts";
import { wantedControlPlane } from "../../state/wanted-control-plane.ts";
import { restoredSnapshotPath, restoreSnapshot } from "../etcd/restore-snapshot.ts";
import { provideRestorer } from "../etcd/restorer.ts";
import { backupLayout, type BackupManifest } from "../etcd/snapshot-manifest.ts";
import { stamp } from "../machine/stamp.ts";
import { identityOf } from "../machine/stamps.ts";
import { clearNode } from "../membership/reset.ts";
import { provideNamedFiles } from "../../node/named-files.ts";
import { encryptionStepFile } from "../pki/secrets-encryption.ts";
import { preflight } from "../preflight/preflight.ts";
import { provideImages } from "../runtime/images.ts";
import { imageNeedsOf, imageRequestOf, type ImageRequest } from "../software/supply.ts";
import type { OpenBackup } from "./backup-file.ts";
import { keysIn, namedFilesIn } from "./backup-keys.ts";
import { setRivalKeysAside } from "./in-place.ts";

const refusal = (message: string): Problem => ({ message, unsafe: true });

const isEncrypted = ({ configuration, files = [] }: BackupManifest): boolean =>
  hasEncryptionFlag(configuration) || files.some((file) => file.encryptsSecrets);

/** What needs no host to tell, and so is asked before any machine is made. */
export function wrongBackupProblems(cluster: Cluster, backup: BackupManifest): Problem[] {
  const taken = versionOf(backup.configuration);
  return [
    ...(backup.clusterName === cluster.name
      ? []
      : [`the backup is of the cluster ${backup.clusterName}, not of ${cluster.name}`]),
    ...(minorOf(taken) === minorOf(cluster.kubernetes.version)
      ? []
      : [`the backup was taken on Kubernetes ${taken}; set that version in the file, restore, and then upgrade`]),
  ].map(refusal);
}

/** Where the file is silent, the restored cluster has the safeguards that the backup's had. */
export const asRestored = (state: ClusterState, { configuration }: BackupManifest): ClusterState => ({
  ...state,
  ...wantedControlPlane(state.cluster, state.packagedImages, [safeguardsIn(configuration)], state.included),
});

/** Why a backup cannot go onto these hosts. */
export function restoreProblems(state: ClusterState, backup: BackupManifest, inPlace = false): Problem[] {
  const { controlPlanes, configuration } = asRestored(state, backup);
  const refusals = [
    ...differences(backup.configuration, configuration)
      .filter(isFixedAtCreation)
      .map((change) => `the file differs from the backup in ${describeDifference(change)}`),
    ...(isEncrypted(backup) && !hasEncryptionFlag(configuration) && !encryptsSecrets(backup.configuration)
      ? [`the backup's Secrets are encrypted, and the file does not give the API server ${encryptionFlag}`]
      : []),
    ...(encryptsSecrets(configuration) && !encryptsSecrets(backup.configuration)
      ? ["the backup's Secrets are not under keeladm's key; restore it without encryptSecrets, and then turn that on"]
      : []),
    ...controlPlanes
      .filter((node) => !inPlace && hasRunEtcd(node))
      .map(
        ({ name }) =>
          `${name} still holds an etcd member; --in-place takes a running cluster back, and \`keeladm recover\` rebuilds etcd from a control plane that is left`,
      ),
  ];
  return [...refusals.map(refusal), ...silenceAmong(controlPlanes), ...preflight(state)];
}

interface MemberRestore {
  readonly backup: OpenBackup;
  readonly identity: Identity;
  readonly clears: boolean;
  readonly inPlace: boolean;
  readonly kubeadm: KubeadmSettings;
  readonly images: ImageRequest;
  readonly member: Member;
  readonly founders: readonly Member[];
  readonly history: NewHistory;
}

const restoreEtcd = onHost<MemberRestore>("restore-etcd", async (host, restore, { supply }) => {
  const { manifest, folder } = restore.backup;
  if (restore.clears) await clearNode(host, "restore");
  await run(host, exclusively(script(setSnapshotsAside("restore"))));
  const keys = Object.entries(await keysIn(restore.backup)).map(([name, content]) => ({
    path: `${kubeadmPaths.pki}/${name}`,
    content,
  }));
  await stamp(host, restore.identity);
  const unfinished =
    manifest.hasPlainSecrets && encryptsSecrets(manifest.configuration) ? [encryptionStepFile("writes")] : [];
  await writeFiles(host, [...withKeyModes(keys), ...controlPlaneFiles(restore.kubeadm, []), ...unfinished]);
  const named = await namedFilesIn(restore.backup);
  if (restore.inPlace) await setRivalKeysAside(host, named);
  await provideNamedFiles(host, named);

  const needs = imageNeedsOf(restore.images, supply);
  await provideImages(host, needs);
  await provideRestorer(host, needs.source);
  await upload(host, await streamedFile(join(folder, backupLayout.snapshot)), restoredSnapshotPath, 0o600);
  await restoreSnapshot(host, restore.member, restore.founders, restore.history);
});

const appointFounder = onHost<Founding>("appoint-founder", (host, founding) =>
  writeFiles(host, [recordFile("founding", founding)]),
);

/** Every control plane gets the backup's data, and only then may any be told to start. */
export const restoredMembers = (backup: OpenBackup, history: NewHistory, inPlace: boolean): Resource => ({
  name: "etcd",
  diff(observed) {
    const state = asRestored(observed, backup.manifest);
    const { createdAt, clusterUid, dependsOn = [], etcdGeneration = 0 } = backup.manifest;
    const needs = dependsOn.map((service) => `; its Secrets need ${service}`).join("");
    const reason = `it gets the data of ${createdAt}; later changes are lost${needs}`;
    const memberOn = ({ name, address = "" }: ListedNode): Member => ({ name, address });
    const founders = state.controlPlanes.map(memberOn);
    const founding = {
      founders,
      safeguards: state.safeguards,
      etcdGeneration: generationAfter(state, history, etcdGeneration),
    };
    return {
      changes: state.controlPlanes.flatMap((node): Change[] => {
        const description = { reason, removes: true, once: true };
        const appointment = appointFounder(node, founding, { reason: "it founds the restored cluster", once: true });
        if (!isReached(node)) return [restoreEtcd.expected(node, description), appointment];
        const restore = {
          backup,
          identity: identityOf(state, node, clusterUid),
          // A founder from an earlier try must stop being one, or it could start beside others with this try's token.
          clears: node.membership !== "empty",
          inPlace,
          kubeadm: kubeadmSettingsOf(state, node),
          images: imageRequestOf(state, node),
          member: memberOn(node),
          founders,
          history,
        };
        return [restoreEtcd(node, restore, description), appointment];
      }),
      planRestOnce: "the control planes have the backup's data; it is what `apply` would then do",
    };
  },
});
