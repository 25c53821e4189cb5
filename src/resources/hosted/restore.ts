// A backup becomes a new history beside the old one, on the same volumes. One write of the keys then makes it the cluster's.
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { Manifest } from "../../clients/kube/objects.ts";
import { inHosting } from "../../engine/change.ts";
import type { ChangeContext, SourceRequest } from "../../engine/context.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError, RefusedError } from "../../errors.ts";
import { encryptionPathOf, encryptsSecrets } from "../../kubeadm/encryption.ts";
import { componentImage } from "../../kubeadm/hosted/images.ts";
import { etcdVersionIn } from "../../kubeadm/images.ts";
import { caChainName, kubeadmPaths } from "../../kubeadm/paths.ts";
import { shortList } from "../../short-list.ts";
import { isReached } from "../../state/cluster-state.ts";
import { generationAfter, type NewHistory } from "../../state/generations.ts";
import { findObject } from "../../state/hosted/hosting.ts";
import { claimOf, memberNames, objectIn, pathIn } from "../../state/hosted/place.ts";
import {
  changeStore,
  storeIn,
  storeName,
  storeObject,
  type HostedRecord,
  type KeyFiles,
} from "../../state/hosted/store.ts";
import { readableBundles } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { allFinished } from "../../wait.ts";
import { backupLayout } from "../etcd/snapshot-manifest.ts";
import type { OpenBackup } from "../recovery/backup-file.ts";
import { keysIn, namedFilesIn } from "../recovery/backup-keys.ts";
import { asRestored } from "../recovery/restore.ts";
import { usesPackages } from "../software/supply.ts";
import { applyAll } from "./deploy.ts";
import { hostedResource, hostedStateOf, type HostedState } from "./hosted-state.ts";
import { claimUids } from "./members.ts";
import { initialCluster, peerUrlOf, tokenOf } from "./objects/etcd.ts";
import { claimSpecOf } from "./objects/pod.ts";
import { recordedFilesOf, type DesiredHosting } from "./objects/wanted.ts";
import { stopPods } from "./stop.ts";
import { takeSnapshot } from "./upkeep.ts";
import { openVolume, volumePodObjects } from "./volume-pod.ts";

interface Restore {
  readonly backup: OpenBackup;
  readonly record: HostedRecord;
  readonly time: NewHistory["time"];
  readonly claims: readonly Manifest[];
  readonly members: readonly {
    readonly name: string;
    readonly pod: readonly Manifest[];
    readonly flags: readonly string[];
  }[];
  readonly etcdVersion: string;
  readonly source: Omit<SourceRequest, "architecture" | "bundle">;
  readonly bundles: ReturnType<typeof readableBundles>;
}

/** The pods get the cluster file's files, so the backup's key for the Secrets, if it is the user's own, must be among those. */
async function keysFor({ backup, record }: Restore): Promise<KeyFiles> {
  const named = await namedFilesIn(backup);
  const at = named.findIndex((file) => file.encryptsSecrets);
  const path = encryptionPathOf(record.configuration) ?? "";
  if (at >= 0 && named[at]?.content.toString("base64") !== record.files?.[path])
    throw new RefusedError(`the pool's file ${path} is not the one with which the backup's Secrets were encrypted`, {
      hint: `That one is ${backupLayout.files}/${at} in the backup.`,
    });
  const chain = named.find((file) => file.path === kubeadmPaths.caChain);
  return { ...(await keysIn(backup)), ...(chain && { [caChainName]: String(chain.content) }) };
}

async function restoreMember(
  hosting: HostingCluster,
  restore: Restore,
  { pod, flags }: Restore["members"][number],
  { supply, timeout }: ChangeContext,
): Promise<void> {
  const { ask, architecture, close } = await openVolume(hosting, pod, timeout);
  try {
    // Some of the Kubernetes project's images of etcd lack the program that restores.
    const bundle = restore.bundles.find((each) => each.architecture === architecture);
    const etcdutl = await (
      await supply.source({ ...restore.source, architecture, bundle })
    ).etcdutl(restore.etcdVersion);
    await text(await ask("PUT", "/etcdutl", etcdutl.open()));
    const query = new URLSearchParams([
      ["generation", `${restore.record.generation}`],
      ["time", `${restore.time}`],
      ...flags.map((flag): [string, string] => ["flag", flag]),
    ]);
    await text(
      await ask(
        "POST",
        `/restore?${query.toString()}`,
        createReadStream(join(restore.backup.folder, backupLayout.snapshot)),
      ),
    );
  } finally {
    await close();
  }
}

const restoreEtcd = inHosting<Restore>("restore-etcd", async (hosting, restore, context) => {
  const [{ api, place }, keys] = [hosting, await keysFor(restore)];
  const secret = await api.get<Manifest>(pathIn(place, "Secret", storeName(place)));
  await stopPods(hosting, context.timeout);
  await applyAll(hosting, restore.claims);
  await allFinished(restore.members.map((member) => restoreMember(hosting, restore, member, context))).catch(
    (cause: unknown) => {
      if (!secret || !(cause instanceof KeeladmError)) throw cause;
      const hint =
        "The control plane is stopped, and still has its data. Restore again, or start it as it was with `keeladm apply`.";
      throw new KeeladmError(cause.message, { cause, hint });
    },
  );

  const store = {
    keys,
    record: {
      ...restore.record,
      volumes: await claimUids(
        hosting,
        restore.members.map(({ name }) => name),
      ),
    },
  };
  if (!secret) return api.apply(storeObject(place, store));
  // Rule 8: the older data on the volumes can be read only with these.
  const former = storeIn(secret);
  await api.apply(storeObject(place, former, `${storeName(place)}-${former.record.generation}`));
  await changeStore(api, place, () => store);
});

function* problemsOf(
  { hosting, hosted, place }: HostedState,
  { manifest }: OpenBackup,
  inPlace: boolean,
): Generator<Problem> {
  const refusal = (message: string): Problem => ({ message, unsafe: true });
  const uid = hosting.store?.record.uid;
  if (uid !== undefined && uid !== manifest.clusterUid)
    yield refusal(
      `${place.namespace} holds another cluster that is also named ${place.cluster} (UID ${uid}, not ${manifest.clusterUid})`,
    );
  else if (uid !== undefined && !inPlace)
    yield refusal(`${place.namespace} still holds ${place.cluster}; --in-place takes a running cluster back`);
  if (hosted.replicas === 0) yield { message: "a cluster cannot be restored with 0 replicas" };
  if (manifest.dependsOn?.length)
    yield refusal(`the backup's Secrets need ${shortList(manifest.dependsOn)}, which no pod can reach`);
}

function restoreOf(state: HostedState, desired: DesiredHosting, backup: OpenBackup, history: NewHistory): Restore {
  const [{ place, hosted, hosting, configuration, cluster }, { manifest }] = [state, backup];
  const generation = generationAfter(state, history, manifest.etcdGeneration ?? 0);
  const record: HostedRecord = {
    uid: manifest.clusterUid,
    generation,
    configuration,
    files: recordedFilesOf(state, desired),
    images: state.record.images,
    storage: state.record.storage,
    size: hosted.replicas,
    volumes: {},
    encryptionStep: manifest.hasPlainSecrets && encryptsSecrets(manifest.configuration) ? "reads" : undefined,
  };
  const names = memberNames(place, hosted.replicas);
  const claim = (name: string): Manifest =>
    objectIn(place, "PersistentVolumeClaim", name, { spec: claimSpecOf(state) }, "etcd");
  const { version } = cluster.kubernetes;
  return {
    backup,
    record,
    time: history.time,
    claims: names
      .map(claimOf)
      .filter((name) => !findObject(hosting, "PersistentVolumeClaim", name))
      .map(claim),
    members: names.map((name) => ({
      name,
      pod: volumePodObjects(state, desired, claimOf(name)),
      flags: [
        `--name=${name}`,
        `--initial-advertise-peer-urls=${peerUrlOf(place, name)}`,
        `--initial-cluster=${initialCluster(place, names)}`,
        `--initial-cluster-token=${tokenOf({ record })}`,
      ],
    })),
    etcdVersion: etcdVersionIn(componentImage("etcd", configuration).replace(/.*:/, "")) ?? "",
    source: { version, usesPackages: usesPackages(state) },
    bundles: readableBundles(state).filter(({ kubernetesVersion }) => kubernetesVersion === version),
  };
}

export const restoredHosting = (
  desired: DesiredHosting,
  backup: OpenBackup,
  history: NewHistory,
  inPlace: boolean,
): Resource =>
  hostedResource("etcd", (observed) => {
    const state = hostedStateOf(asRestored(observed, backup.manifest)) ?? observed;
    const reason = `it gets the data of ${backup.manifest.createdAt}; later changes are lost`;
    const saving = { reason: "the present state is saved first", once: true };
    return {
      changes: [
        ...(state.etcd?.some(({ healthy }) => healthy) ? [takeSnapshot(undefined, "before-restore", saving)] : []),
        restoreEtcd(undefined, restoreOf(state, desired, backup, history), { reason, removes: true, once: true }),
      ],
      problems: [...problemsOf(state, backup, inPlace)],
      warnings:
        inPlace || state.workers.some(isReached)
          ? []
          : ["no worker in the file answers, so keeladm cannot see whether the old control plane has stopped"],
      planRestOnce: "the control plane has the backup's data; it is what `apply` would then do",
    };
  });
