import { cordons } from "../engine/drains.ts";
import { check, type Workflow } from "../engine/resource.ts";
import { foundingProblems } from "../state/founders.ts";
import { includedProblems } from "../state/included-files.ts";
import { addons, networkPlugin, type DesiredAddons } from "./addons/resource.ts";
import { sentBackups } from "./backups/resource.ts";
import { balancers } from "./balancer/resource.ts";
import { answeringApi } from "./control-plane/availability.ts";
import {
  clusterSettings,
  endedSafeguardProblems,
  firstClusterSettings,
  fixedSettingProblems,
} from "./control-plane/cluster-settings.ts";
import { creationProblems } from "./control-plane/creation.ts";
import { previewedEdits } from "./control-plane/edits.ts";
import { unfinishedRestarts } from "./control-plane/restarts.ts";
import { founders } from "./control-plane/start.ts";
import { brokenControlPlanes, controlPlanes } from "./control-plane/update.ts";
import { upgradeProblems } from "./control-plane/upgrade.ts";
import { fences, generationNotices } from "./etcd/generations.ts";
import { staleMembers } from "./etcd/members.ts";
import { etcdQuotas, etcdSpace } from "./etcd/space.ts";
import { upgradeSnapshot } from "./etcd/upgrade-snapshot.ts";
import { edgeLinks, exposure, unneededEdgeLinks } from "./exposure/resource.ts";
import { poolFiles } from "./files/resource.ts";
import { hostingChecks } from "./hosted/checks.ts";
import { movedWorkers } from "./hosted/moved.ts";
import type { DesiredHosting } from "./hosted/objects/wanted.ts";
import { hostedEncryption } from "./hosted/pki/encryption.ts";
import { routeChecks } from "./hosted/routes.ts";
import { hostedClusterSettings } from "./hosted/setup/resource.ts";
import { hostedBackups } from "./hosted/upkeep.ts";
import { hostedControllers, hostedControlPlane, hostedFoundation } from "./hosted/workflow.ts";
import { baselines } from "./kubelet/baselines.ts";
import { kubeletSettings } from "./kubelet/files.ts";
import { initialisedNodes, readyNodes } from "./kubelet/readiness.ts";
import { kubelets } from "./kubelet/update.ts";
import { identityProblems } from "./machine/identity.ts";
import { machines, needsLockUnlessStarting } from "./machine/machines.ts";
import { stamps } from "./machine/stamps.ts";
import { brokenNodes, joinedNodes } from "./membership/join.ts";
import { entriesBeforeRejoining, inventoryEntries, labelsAndTaints } from "./membership/records.ts";
import {
  deadControlPlanes,
  departedNodes,
  forgottenNodes,
  leavingFirst,
  type Departures,
} from "./membership/removal.ts";
import { providerIds } from "./membership/provider-ids.ts";
import { replacements } from "./membership/replacement.ts";
import { takeoverProblems } from "./membership/rules.ts";
import { cloudCredential, unneededCredential } from "./openstack/credential.ts";
import { withProject } from "./openstack/project.ts";
import { earlyFirewalls, firewallsAfterPruning, operatingSystems } from "./os/resource.ts";
import { dueCertificates, expiredCertificates, expiredKubeletCertificates } from "./pki/certificates.ts";
import { clusterKeys, foundersKeys } from "./pki/keys.ts";
import { kubernetesFiles } from "./pki/restore-files.ts";
import { revocations } from "./pki/revocations.ts";
import { encryptedSecrets, encryptedWrites, secretsKey } from "./pki/secrets-encryption.ts";
import { servingCertificates } from "./pki/serving-certificates.ts";
import { etcdDisks } from "./preflight/etcd-disk.ts";
import { preflightChecks } from "./preflight/resource.ts";
import { calledNodes } from "./recovery/called-nodes.ts";
import { unfinishedRestoreProblems } from "./recovery/in-place.ts";
import { unfinishedRotations } from "./rotation/rotations.ts";
import { podTokens } from "./rotation/service-account-key.ts";
import { departedPools, poolDocuments, selfJoined } from "./self-join/resource.ts";
import { services, type DesiredServices } from "./services/resource.ts";
import { deletedNodes, stoppedServices } from "./services/stopped.ts";
import { virtualIps } from "./services/virtual-ips.ts";
import { bundles, extraImages, software, stagedVersions } from "./software/resource.ts";
import { earlyRuntimeUpgrades, runtimeUpgrades } from "./software/runtime-parts/resource.ts";
import { runtimeSettings } from "./software/runtime-settings.ts";

/** All that is desired of a cluster beyond its file's own text. */
export interface DesiredState extends DesiredServices, DesiredHosting, Departures {
  /** The cluster's, should this run turn out to create it. */
  readonly newUid: string;
  /** When the run began, in milliseconds since 1970. */
  readonly startedAt: number;
  /** Left out by a rescue, which must not depend on a chart, a manifest or an edge cluster being at hand. */
  readonly extras?: { readonly addons: DesiredAddons; readonly poolAgent: string } | undefined;
}

/** What `apply` keeps, in the order of work. */
export function clusterWorkflow(desired: DesiredState): Workflow {
  const { newUid, startedAt, contents, prune, extras } = desired;
  const resources = [
    check("machine", identityProblems),
    ...withProject(machines(newUid), newUid, extras !== undefined),
    check(
      "control-plane",
      includedProblems,
      unfinishedRestoreProblems,
      creationProblems,
      foundingProblems,
      fixedSettingProblems,
      endedSafeguardProblems,
    ),
    preflightChecks,
    etcdDisks(),
    check("node", takeoverProblems),
    previewedEdits(),
    check("control-plane", (state) => upgradeProblems(state, leavingFirst(state, desired))),
    bundles,
    movedWorkers,
    hostingChecks(desired),
    routeChecks,
    ...hostedFoundation(desired, newUid),

    // These need no API, and one of them may be what keeps it away.
    fences,
    kubernetesFiles,
    etcdQuotas,
    etcdSpace,
    stamps("control-plane", newUid),
    stamps("worker", newUid),
    earlyFirewalls,
    software(),
    earlyRuntimeUpgrades(),
    [clusterKeys, poolFiles(contents, "new")],
    operatingSystems,
    virtualIps(desired),
    [foundersKeys, services(desired)],
    extraImages,
    cordons,
    poolFiles(contents, "joined"),
    runtimeSettings,
    expiredKubeletCertificates,
    kubeletSettings,
    stoppedServices,
    unfinishedRestarts,
    balancers,
    expiredCertificates,
    stagedVersions,
    upgradeSnapshot,
    secretsKey,
    [founders, brokenControlPlanes],
    ...hostedControlPlane(desired),
    answeringApi,
    ...hostedControllers(desired, hostedClusterSettings),

    revocations,
    cloudCredential(!extras),
    generationNotices,
    forgottenNodes(desired),
    entriesBeforeRejoining,
    deadControlPlanes(desired),
    staleMembers,
    ...(extras ? runtimeUpgrades : []),
    controlPlanes("before kubelets"),
    ...unfinishedRotations(prune),
    deletedNodes,
    providerIds,
    clusterSettings,
    brokenNodes,
    [firstClusterSettings, joinedNodes, inventoryEntries, labelsAndTaints],
    extras ? networkPlugin(extras.addons) : [],
    kubelets,
    baselines,
    dueCertificates,
    calledNodes(),
    readyNodes("needed", startedAt),
    podTokens,
    extras ? addons(extras.addons, prune) : [],
    extras ? initialisedNodes : [],
    prune ? unneededCredential : [],
    departedNodes(desired),
    prune ? firewallsAfterPruning : [],
    ...(extras
      ? [poolDocuments({ contents, ...extras }), selfJoined({ contents, ...extras }), departedPools(prune)]
      : []),
    servingCertificates,
    controlPlanes("after kubelets"),
    encryptedWrites,
    encryptedSecrets,
    hostedEncryption,
    ...(extras ? [unneededEdgeLinks(prune), exposure(prune), edgeLinks] : []),
    sentBackups(desired.backups, !extras),
    extras ? hostedBackups(desired) : [],
    ...(extras ? replacements : []),
    readyNodes("unwell", startedAt),
  ];
  return { resources, needsLock: needsLockUnlessStarting };
}
