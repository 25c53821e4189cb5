import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { streamedFile, upload, writeFiles } from "../clients/host/files.ts";
import { script } from "../clients/host/host.ts";
import { exclusively } from "../clients/host/lock.ts";
import { run } from "../clients/host/run.ts";
import { publicAction, type Action } from "../cluster/action.ts";
import { imageNeedsOf } from "../cluster/actions/context.ts";
import { controlPlaneFiles, withKeyModes } from "../cluster/actions/kubeadm-files.ts";
import { identityOf } from "../cluster/actions/stamp-host.ts";
import { lookUnderLock } from "../cluster/look.ts";
import { obstacleOf } from "../cluster/planner/hosts.ts";
import { installSoftware } from "../cluster/planner/software.ts";
import { preflight } from "../cluster/preflight.ts";
import { silence } from "../cluster/safety/creation.ts";
import { generationAfter } from "../cluster/safety/generations.ts";
import { foreignMachine, identityProblems } from "../cluster/safety/identity.ts";
import { withClusterLock, type ClusterLock } from "../engine/locks.ts";
import { runPlainStage, runSteps } from "../engine/run-stage.ts";
import { inSession, type Session } from "../engine/session.ts";
import { versionOf } from "../kubeadm/cluster-configuration.ts";
import { describeDifferences, differences, isFixedAtCreation } from "../kubeadm/differences.ts";
import { encryptionFlag, encryptsSecrets, hasEncryptionFlag, keyNamesOf } from "../kubeadm/encryption.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { minorOf } from "../kubeadm/versions.ts";
import { recordFile } from "../node/records.ts";
import { setSnapshotsAside } from "../node/set-aside.ts";
import { provideRestorer } from "../resources/etcd/restorer.ts";
import { restoredSnapshotPath, restoreSnapshot } from "../resources/etcd/snapshots.ts";
import { stamp } from "../resources/machine/stamp.ts";
import { clearNode } from "../resources/membership/reset.ts";
import { provideNamedFiles } from "../resources/pki/named-files.ts";
import { backupLayout, withBackup, type BackupManifest, type OpenBackup } from "../resources/recovery/backup-file.ts";
import { livingMemberProblems } from "../resources/recovery/old-members.ts";
import { provideImages } from "../resources/runtime/images.ts";
import type { Cluster } from "../spec/cluster.ts";
import { reachedNodes, type ListedNode, type ReachedNode, type Situation } from "../state/cluster-state.ts";
import { hasRunEtcd } from "../state/node-state.ts";
import { isControlPlane } from "../state/observed.ts";
import { stopFor, type Problem } from "../state/problem.ts";
import { converge, type ApplyResult, type ChangeOptions } from "./apply.ts";
import { requireConfirmation } from "./plan.ts";

const refusal = (message: string): Problem => ({ message, unsafe: true });

const isEncrypted = ({ configuration, files = [] }: BackupManifest): boolean =>
  hasEncryptionFlag(configuration) || files.some((file) => file.encryptsSecrets);

/** What needs no host to tell, and so is asked before any machine is made. */
function wrongBackupProblems(cluster: Cluster, backup: BackupManifest): Problem[] {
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

/** Why a backup cannot go onto these hosts. */
export function restoreProblems(situation: Situation, backup: BackupManifest): Problem[] {
  const { cluster, controlPlanes, configuration } = situation;
  const refusals = [
    ...differences(backup.configuration, configuration)
      .filter(isFixedAtCreation)
      .map((change) => `the file differs from the backup in ${describeDifferences([change])}`),
    ...(isEncrypted(backup) && !hasEncryptionFlag(configuration) && !encryptsSecrets(backup.configuration)
      ? [`the backup's Secrets are encrypted, and the file does not give the API server ${encryptionFlag}`]
      : []),
    ...controlPlanes
      .filter(hasRunEtcd)
      .map(
        ({ name }) =>
          `${name} still holds an etcd member; restore is for wiped control planes, and \`keeladm recover\` for one that is left`,
      ),
  ];
  return [
    ...wrongBackupProblems(cluster, backup),
    ...refusals.map(refusal),
    ...identityProblems({ ...situation, uid: backup.clusterUid }),
    ...controlPlanes.filter(({ state }) => state === "unknown").map(silence),
    ...preflight(situation),
  ];
}

/** Makes the file's control planes the founders of the backup's cluster. From there it is an ordinary `apply`. */
export function restore(cluster: Cluster, path: string, options: ChangeOptions = {}): Promise<ApplyResult> {
  return withBackup(options, path, (backup) =>
    inSession(cluster, options, (session) =>
      withClusterLock(session, async (lock) => {
        stopFor(wrongBackupProblems(cluster, backup.manifest));
        const first = await lookWithMachinesRunning(session, lock, backup.manifest.clusterUid);
        stopFor(restoreProblems(first, backup.manifest));
        const ca = await readFile(join(backup.folder, backupLayout.keys, "ca.crt"), "utf8");
        for (const node of first.controlPlanes.slice(0, 1))
          stopFor(await livingMemberProblems(await session.host(node), backup.manifest.members, ca));
        lock.requireMajority(first.nodes);
        await session.supply.verify(first);

        const { createdAt, dependsOn = [], etcdGeneration: taken = 0 } = backup.manifest;
        const needs = dependsOn.map((service) => `; its Secrets need ${service}`).join("");
        const reason = `it gets the data of ${createdAt}; later changes are lost${needs}`;
        const restoring = ({ name }: ListedNode): Action => ({
          kind: "restore-etcd",
          node: name,
          reason,
          impact: "remove",
        });
        const installs = installSoftware(first, reachedNodes(first).filter(isControlPlane)).map(publicAction);
        await requireConfirmation(options, { actions: [...installs, ...first.controlPlanes.map(restoring)] });
        const situation = await withSoftware(session, lock, first, backup.manifest);
        const controlPlanes = reachedNodes(situation).filter(isControlPlane);
        const founders = controlPlanes.map(({ name, address = "" }) => ({ name, address }));
        await runSteps(
          session,
          controlPlanes.map((node) => ({
            action: restoring(node),
            run: () => restoreMember(session, { ...situation, founders }, node, backup),
          })),
        );
        // Only now that every founder has the data may any be told to start.
        const founding = recordFile("founding", { founders, etcdGeneration: generationAfter(situation, taken) });
        for (const node of controlPlanes) await writeFiles(await session.host(node), [founding]);

        const forget = backup.manifest.members.map(({ name }) => name);
        const { actions } = await converge(session, lock, options, { prune: false, forget });
        return { actions: [...controlPlanes.map(restoring), ...actions] };
      }),
    ),
  );
}

/** A machine that has failed is left alone: its disk may hold newer data than the backup. */
async function lookWithMachinesRunning(session: Session, lock: ClusterLock, uid: string): Promise<Situation> {
  const machines = await session.machines.list();
  const absent = machines.filter(({ state, surplus }) => ["absent", "stopped"].includes(state) && !surplus);
  stopFor([
    ...machines.flatMap(obstacleOf),
    ...machines.flatMap((machine) => foreignMachine(machine, session.cluster.name, uid)),
  ]);
  const reason = "its machine does not run";
  await runSteps(
    session,
    absent.map((machine) => ({
      action: { kind: "start-machine", node: machine.name ?? machine.address, reason },
      run: () => session.machines.start(machine, uid),
    })),
  );
  return lookUnderLock(session, lock);
}

/** A reinstalled control plane has nothing to restore with. */
async function withSoftware(
  session: Session,
  lock: ClusterLock,
  situation: Situation,
  backup: BackupManifest,
): Promise<Situation> {
  const controlPlanes = reachedNodes(situation).filter(isControlPlane);
  const installs = installSoftware(situation, controlPlanes);
  if (installs.length === 0) return situation;
  for (const node of controlPlanes)
    await stamp(await session.host(node), identityOf(situation, node, backup.clusterUid));
  await runPlainStage(installs, session, situation);
  const after = await lookUnderLock(session, lock);
  stopFor(restoreProblems(after, backup));
  return after;
}

async function restoreMember(
  session: Session,
  situation: Situation,
  node: ReachedNode,
  { manifest, folder }: OpenBackup,
): Promise<void> {
  const host = await session.host(node);
  if (node.state === "broken") await clearNode(host, "restore");
  await run(host, exclusively(script(`\n${setSnapshotsAside("restore")}`)));
  const keys = await Promise.all(
    keyNamesOf(manifest.configuration).map(async (name) => ({
      path: `${kubeadmPaths.pki}/${name}`,
      content: await readFile(join(folder, backupLayout.keys, name), "utf8"),
    })),
  );
  await stamp(host, identityOf(situation, node, manifest.clusterUid));
  await writeFiles(host, [...withKeyModes(keys), ...controlPlaneFiles(situation, node, [])]);
  const named = (manifest.files ?? []).map(async (file, index) => ({
    ...file,
    content: await readFile(join(folder, backupLayout.files, `${index}`)),
  }));
  await provideNamedFiles(host, await Promise.all(named));
  const needs = imageNeedsOf({ session, situation }, node);
  await provideImages(host, needs);
  await provideRestorer(host, needs.source);
  await upload(host, await streamedFile(join(folder, backupLayout.snapshot)), restoredSnapshotPath, 0o600);
  await restoreSnapshot(host, { name: node.name, address: node.address ?? "" }, situation.founders, session.newUid);
}
