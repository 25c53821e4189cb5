import { hasStatus } from "../../clients/http.ts";
import { metadataOnly, type KubeClient } from "../../clients/kube/client.ts";
import type { KubeObject, Manifest } from "../../clients/kube/objects.ts";
import type { PackagedImages } from "../../kubeadm/images.ts";
import { allFinished } from "../../wait.ts";
import { hostedKinds, hostedLabel, madeAnnotation, partLabel, pathIn, type HostedKind, type Place } from "./place.ts";
import { listHostedPods, type HostedPod } from "./pods.ts";
import { storeIn, storeName, type Store } from "./store.ts";

/** What the hosting cluster has of a control plane. */
export interface Hosting {
  readonly place: Place;
  readonly hasNamespace: boolean;
  /** keeladm has made it. */
  readonly hasMadeNamespace: boolean;
  /** `undefined` if the cluster does not exist. */
  readonly store: Store | undefined;
  /** All with the cluster's label, but for its pods. */
  readonly objects: readonly Manifest[];
  readonly pods: readonly HostedPod[];
  /** When it was read, in milliseconds since 1970. */
  readonly time: number;
  /** Those that a new cluster would get, where it is built from packages. */
  readonly packagedImages?: PackagedImages | undefined;
}

/** A program comes without its text, which is most of all that there is. Its name says what it holds. */
export async function listHosted(hosting: KubeClient, place: Place, kind: HostedKind): Promise<Manifest[]> {
  const typed = (object: KubeObject): Manifest => ({ ...object, apiVersion: hostedKinds[kind], kind });
  const list = async (part: string, accept?: string): Promise<Manifest[]> =>
    (
      await hosting.list(
        pathIn(place, kind),
        typed,
        { labelSelector: `${hostedLabel}=${place.cluster},${partLabel}${part}` },
        accept,
      )
    ).items;
  return (
    await allFinished([list("!=program"), ...(kind === "ConfigMap" ? [list("=program", metadataOnly)] : [])])
  ).flat();
}

/** One who may work in a namespace need not have the right to read it. */
const readNamespace = (hosting: KubeClient, { namespace }: Place): Promise<KubeObject | undefined> =>
  hosting.get<KubeObject>(`/api/v1/namespaces/${namespace}`).catch((error: unknown) => {
    if (hasStatus(error, 403)) return { metadata: { name: namespace } };
    throw error;
  });

export async function readHosting(hosting: KubeClient, place: Place): Promise<Hosting> {
  const namespace = await readNamespace(hosting, place);
  const known = {
    place,
    hasNamespace: namespace !== undefined,
    hasMadeNamespace: namespace?.metadata.annotations?.[madeAnnotation] !== undefined,
    time: Date.now(),
  };
  if (!namespace) return { ...known, store: undefined, objects: [], pods: [] };
  const kinds = (Object.keys(hostedKinds) as HostedKind[]).filter((kind) => kind !== "Pod");
  const [lists, pods] = await Promise.all([
    allFinished(kinds.map((kind) => listHosted(hosting, place, kind))),
    listHostedPods(hosting, place),
  ]);
  const objects = lists.flat();
  const secret = findObject({ objects }, "Secret", storeName(place));
  return { ...known, store: secret && storeIn(secret), objects, pods };
}

export const findObject = ({ objects }: Pick<Hosting, "objects">, kind: string, name: string): Manifest | undefined =>
  objects.find((object) => object.kind === kind && object.metadata.name === name);
