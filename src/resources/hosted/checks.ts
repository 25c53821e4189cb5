// What is wrong with the hosting cluster, or with the file for a control plane that runs there.
import { hasStatus } from "../../clients/http.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { pathOf, type KubeObject, type Manifest } from "../../clients/kube/objects.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { describeDifference, differences } from "../../kubeadm/differences.ts";
import { componentImage } from "../../kubeadm/hosted/images.ts";
import { formatBytes } from "../../sizes.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { permissionProblems } from "../../state/hosted/permissions.ts";
import { claimOf, hostedLabel, memberNames, objectIn } from "../../state/hosted/place.ts";
import { storeName } from "../../state/hosted/store.ts";
import type { Problem } from "../../state/problem.ts";
import { allFinished } from "../../wait.ts";
import { isOwnedBy } from "../exposure/backend.ts";
import { awaitsKubelets } from "../pki/serving-certificates.ts";
import { hasFormed, hostedResource, type HostedState } from "./hosted-state.ts";
import { describe, filesOf, liveOf, wantedObjects, type DesiredHosting } from "./objects/wanted.ts";
import { pkiName } from "./pki/derive.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    readonly hostingProblems?: readonly Problem[];
  }
}

type Findings = Pick<ClusterState, "hostingProblems" | "defaultStorageClass">;

/** One who may work in a namespace need not have the right to see the classes. A class that the file names is then taken on trust. */
async function findStorageClass(api: KubeClient, named: string | undefined): Promise<Findings> {
  const listing = api.list("/apis/storage.k8s.io/v1/storageclasses", ({ metadata }: KubeObject) => metadata);
  const classes = await listing.then(
    ({ items }) => items,
    (error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      return named === undefined ? [] : [{ name: named } as KubeObject["metadata"]];
    },
  );
  // Of several defaults, Kubernetes takes the newest.
  const found = classes
    .filter(({ name, annotations }) =>
      named ? name === named : annotations?.["storageclass.kubernetes.io/is-default-class"] === "true",
    )
    .sort((a, b) => String(a.creationTimestamp).localeCompare(String(b.creationTimestamp)))
    .at(-1);
  if (found) return { defaultStorageClass: found.name };
  const others = classes.map(({ name }) => name).join(", ");
  const message = `the hosting cluster has no ${named ? `StorageClass ${named}` : "default StorageClass"}, and etcd needs volumes`;
  return { hostingProblems: [{ message, hint: `Name one in hosted.storageClass${others && `; it has ${others}`}.` }] };
}

/** Rule 1: an object of a wanted name that lacks this cluster's label is someone else's. */
async function foreignObjects(state: HostedState, api: KubeClient, desired: DesiredHosting): Promise<Problem[]> {
  const { place, hosted, uid } = state;
  const others = [
    ...[storeName(place), pkiName(place)].map((name) => objectIn(place, "Secret", name)),
    ...memberNames(place, hosted.replicas).flatMap((member) => [
      objectIn(place, "Service", member),
      objectIn(place, "PersistentVolumeClaim", claimOf(member)),
    ]),
  ];
  const missing = [...wantedObjects(state, desired), ...others].filter((object) => !liveOf(state, object));
  const found = await allFinished(missing.map((object) => api.get<Manifest>(pathOf(object))));
  return found.flatMap((object) =>
    // A controller may have made one of this cluster's since it was listed.
    object && !isOwnedBy(uid, object) && object.metadata.labels?.[hostedLabel] !== place.cluster
      ? {
          message: `${describe(object)} exists in ${place.namespace}, and is not this cluster's`,
          hint: "Give the cluster a namespace of its own.",
          unsafe: true,
        }
      : [],
  );
}

async function observeHosting(
  state: HostedState,
  { api, place }: HostingCluster,
  desired: DesiredHosting,
): Promise<Findings> {
  const { hosting, hosted, expose } = state;
  if (hosting.store) return { hostingProblems: await foreignObjects(state, api, desired) };
  const lacking = await permissionProblems(api, place, expose.via, !hosting.hasNamespace);
  const { hostingProblems = [], ...storage } = await findStorageClass(api, hosted.storageClass);
  const foreign = lacking.length === 0 && hosting.hasNamespace ? await foreignObjects(state, api, desired) : [];
  return { ...storage, hostingProblems: [...lacking, ...hostingProblems, ...foreign] };
}

const minorIn = (image: string): number => Number(/:v?\d+\.(\d+)[^:]*$/.exec(image)?.[1]);

/** The record has a version only once every API server runs it. */
function* versionProblems(state: HostedState): Generator<Problem> {
  const { hosting, hosted, record, configuration } = state;
  for (const [part, name] of [
    ["etcd", "etcd"],
    ["api", "kube-apiserver"],
  ] as const) {
    const wanted = componentImage(name, configuration);
    const newer = hosting.pods.find((pod) => pod.part === part && pod.runs && minorIn(pod.image) > minorIn(wanted));
    if (newer)
      yield {
        message: `${newer.name} already runs ${newer.image}, and may have stored what ${wanted} cannot read`,
        hint: "Finish the upgrade, or restore the snapshot from before it.",
        unsafe: true,
      };
  }
  const from = versionOf(record.configuration);
  if (hasFormed(state) && hosted.replicas > 0 && hosting.pods.length === 0 && from !== versionOf(configuration))
    yield {
      message: `the control plane is stopped, so no snapshot could be taken before an upgrade`,
      hint: `Start it with Kubernetes ${from} first.`,
      unsafe: true,
    };
}

/** They are kept in a Secret, beside the keys. */
const mostFileBytes = 512 * 1024;

function* fileProblems(state: HostedState, desired: DesiredHosting): Generator<Problem> {
  if (filesOf(state, desired).reduce((sum, { content }) => sum + Buffer.byteLength(content), 0) > mostFileBytes)
    yield { message: `a hosted pool's files may have ${formatBytes(mostFileBytes)} together` };
  const { hosted, record, hosting } = state;
  const { storageClass = record.storage.storageClass, volumeSizeGiB } = hosted;
  for (const change of differences(record.storage, { storageClass, volumeSizeGiB }))
    yield {
      message: `this cannot be changed in a running cluster: hosted.${describeDifference(change)}`,
      hint: "Put the old value back. kubectl can make a claim larger, and a backup can be restored into another namespace.",
      unsafe: true,
    };
  if (!hosting.store && hosted.replicas === 0) yield { message: "a cluster cannot be made with 0 replicas" };
  if (awaitsKubelets(state))
    yield { message: "verifyKubelets cannot be turned on in a hosted cluster that was made without it", unsafe: true };
}

/** `restored` is the UID of a cluster that is about to be restored here. */
export const hostingChecks = (desired: DesiredHosting, restored?: string): Resource =>
  hostedResource(
    "hosting",
    (state) => ({
      problems: [
        ...(state.hostingProblems ?? []),
        ...fileProblems(state, desired),
        ...(restored ? [] : versionProblems(state)),
      ],
    }),
    (state, hosting) => observeHosting({ ...state, uid: restored ?? state.uid }, hosting, desired),
  );
