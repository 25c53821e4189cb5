// The other desired states for the same loop.
import { check, type Resources, type Workflow } from "../engine/resource.ts";
import { isLocal } from "../providers/local/provider.ts";
import { isReached, type ClusterState } from "../state/cluster-state.ts";
import type { NewHistory } from "../state/generations.ts";
import { includedProblems } from "../state/included-files.ts";
import { isControlPlane } from "../state/observed.ts";
import { generationNotices } from "./etcd/generations.ts";
import { withdrawnExposure } from "./exposure/resource.ts";
import { hostingChecks } from "./hosted/checks.ts";
import { hostedNamespace } from "./hosted/deploy.ts";
import { movedWorkers, perhapsMovedMachines } from "./hosted/moved.ts";
import type { DesiredHosting } from "./hosted/objects/wanted.ts";
import { renewedHostedCertificates } from "./hosted/pki/resource.ts";
import { restoredHosting } from "./hosted/restore.ts";
import { routeChecks } from "./hosted/routes.ts";
import { deletedControlPlane, deletedNamespace } from "./hosted/teardown.ts";
import { identityProblems } from "./machine/identity.ts";
import { machines, needsLockUnlessStarting } from "./machine/machines.ts";
import { stamps } from "./machine/stamps.ts";
import { strandedProblems } from "./membership/rules.ts";
import { deletedMachines, resetHosts } from "./membership/teardown.ts";
import { withProject } from "./openstack/project.ts";
import { clearedProject, revokedCredential } from "./openstack/teardown.ts";
import { renewedCertificates } from "./pki/certificates.ts";
import type { OpenBackup } from "./recovery/backup-file.ts";
import { preparedControlPlanes, presentState, stoppedControlPlanes, unlistedMembers } from "./recovery/in-place.ts";
import { stoppedOldMembers, type OldMembers } from "./recovery/old-members.ts";
import { othersThan, recoveredMember } from "./recovery/recover.ts";
import { restoredMembers, restoreProblems } from "./recovery/restore.ts";
import { bundles, software } from "./software/resource.ts";
import { earlyRuntimeUpgrades } from "./software/runtime-parts/resource.ts";

/** How every restore begins. */
function machinesFitFor({ manifest }: OpenBackup, inPlace: boolean): Resources {
  const uid = manifest.clusterUid;
  return [
    check("machine", (state) => identityProblems({ ...state, uid })),
    ...withProject(machines(uid), uid),
    check("etcd", includedProblems, (state) => restoreProblems(state, manifest, inPlace)),
  ];
}

/** Makes the file's control planes the founders of the backup's cluster. From there it is `clusterWorkflow`. */
export function restoreWorkflow(backup: OpenBackup, ca: string, history: NewHistory, inPlace = false): Workflow {
  const { manifest } = backup;
  const { clusterUid: uid, members, gateway } = manifest;
  const oldMembers = ({ controlPlanes }: ClusterState): OldMembers | undefined => {
    const from = controlPlanes.find(isReached);
    return from && { from: from.name, members, ca, gateway };
  };
  const resources = [
    ...machinesFitFor(backup, inPlace),
    stoppedOldMembers(inPlace ? (state) => unlistedMembers(state, manifest, ca) : oldMembers),
    bundles,
    ...(inPlace ? [presentState, preparedControlPlanes(backup), stoppedControlPlanes] : []),
    stamps("control-plane", uid),
    software(isControlPlane),
    // In place, the API is away by now, and must not wait for a download.
    ...(inPlace ? [] : [earlyRuntimeUpgrades(isControlPlane)]),
    restoredMembers(backup, history, inPlace),
  ];
  return { resources, needsLock: needsLockUnlessStarting };
}

/** The same for a hosted control plane. */
export function hostedRestoreWorkflow(
  desired: DesiredHosting,
  backup: OpenBackup,
  ca: string,
  history: NewHistory,
  inPlace = false,
): Workflow {
  const { clusterUid: uid, members, gateway } = backup.manifest;
  // The hosting cluster need have no way to them, and the workers had one.
  const oldMembers = ({ workers, hosting }: ClusterState): OldMembers | undefined => {
    const from = workers.find(isReached);
    return from && { from: from.name, members, ca, gateway: hosting?.store ? undefined : gateway };
  };
  const resources = [
    ...machinesFitFor(backup, inPlace),
    stoppedOldMembers(oldMembers),
    bundles,
    hostingChecks(desired, uid),
    routeChecks,
    hostedNamespace,
    restoredHosting(desired, backup, history, inPlace),
  ];
  return { resources, needsLock: needsLockUnlessStarting };
}

// With a majority of the control planes lost for good, there is no majority of the locks to be had.
const needsNoLock = (): boolean => false;

export const recoverWorkflow = (node: string, history: NewHistory): Workflow => ({
  resources: [
    check("machine", identityProblems),
    stoppedOldMembers((state) => othersThan(node, state)),
    recoveredMember(node, history),
  ],
  needsLock: needsNoLock,
});

export const afterRecoveryWorkflow: Workflow = { resources: [generationNotices], needsLock: needsNoLock };

export const renewalWorkflow: Workflow = {
  resources: [check("machine", identityProblems), renewedCertificates, renewedHostedCertificates],
};

export const destroyWorkflow = (deleteVolumes = false): Workflow => ({
  resources: [
    // Local hosts go whole, whatever they hold.
    check("machine", (state) =>
      isLocal(state.cluster) ? [] : [...identityProblems(state), ...strandedProblems(state.cluster, state.departed)],
    ),
    movedWorkers,
    perhapsMovedMachines,
    // First, since afterwards nothing could tell the edge's objects from those of another cluster with this name.
    withdrawnExposure,
    revokedCredential(),
    // The control planes go last, so that a run which is cut short can still read the inventory.
    resetHosts("worker"),
    resetHosts("control-plane"),
    deletedControlPlane,
    deletedMachines,
    clearedProject(deleteVolumes),
    deletedNamespace,
  ],
  // Machines that a killed run left half made cannot be locked, and must still be deleted.
  needsLock: ({ controlPlanes, cluster, hosting }) =>
    hosting?.hasNamespace ?? (!isLocal(cluster) && controlPlanes.some(({ machine }) => !machine.provider)),
});
