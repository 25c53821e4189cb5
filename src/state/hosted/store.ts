// The one Secret that a hosted control plane cannot do without. Its record is in it too, so both change in one write.
import type { KubeClient } from "../../clients/kube/client.ts";
import type { ConfigMap, Manifest } from "../../clients/kube/objects.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import type { EncryptionMode } from "../../kubeadm/encryption.ts";
import type { PackagedImages } from "../../kubeadm/images.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";
import { nameIn, objectIn, pathIn, type Place } from "./place.ts";

/** Texts, by their paths below the `pki` folder. */
export type KeyFiles = Readonly<Record<string, string>>;

export interface HostedRecord {
  readonly uid: string;
  readonly generation: number;
  /** What the API servers were last rolled out with. */
  readonly configuration: ClusterConfiguration;
  /** The pool's own that they had, in base64 and by their paths. One may be the key of the Secrets, so a backup needs them. */
  readonly files?: Readonly<Record<string, string>> | undefined;
  readonly images?: PackagedImages | undefined;
  readonly storage: { readonly storageClass: string; readonly volumeSizeGiB: number };
  /** How many members etcd has pods for. */
  readonly size: number;
  /** The UID of each voting member's claim, by the member's name. It is empty until etcd has formed. */
  readonly volumes: Readonly<Record<string, string>>;
  /** Set until every Secret has been encrypted, where that was turned on later. */
  readonly encryptionStep?: EncryptionMode | undefined;
}

export interface Store {
  readonly record: HostedRecord;
  readonly keys: KeyFiles;
}

const recordKey = "record.json";

/** A Secret's keys hold no slash. */
export const secretKeyOf = (path: string): string => path.replaceAll("/", "_");

export const secretData = (files: KeyFiles): Record<string, string> =>
  Object.fromEntries(
    Object.entries(files).map(([path, text]) => [secretKeyOf(path), Buffer.from(text).toString("base64")]),
  );

export const filesIn = (secret: object | undefined): KeyFiles =>
  Object.fromEntries(
    Object.entries((secret as ConfigMap | undefined)?.data ?? {}).map(([key, data]) => [
      key.replaceAll("_", "/"),
      Buffer.from(data, "base64").toString(),
    ]),
  );

export const storeName = (place: Place): string => nameIn(place, "keys");

export function storeIn(secret: Manifest): Store {
  const { [recordKey]: text = "", ...keys } = filesIn(secret);
  return { record: decodeRecord(text, `the Secret ${secret.metadata.namespace}/${secret.metadata.name}`), keys };
}

export const storeObject = (place: Place, { record, keys }: Store, name = storeName(place)): Manifest =>
  objectIn(place, "Secret", name, { data: secretData({ ...keys, [recordKey]: encodeRecord(record) }) });

export const readStore = async (hosting: KubeClient, place: Place): Promise<Store> =>
  storeIn(await hosting.send<Manifest>({ path: pathIn(place, "Secret", storeName(place)) }));

/** It fails if the Secret has changed since it was read, so nothing is written over. */
export async function changeStore(hosting: KubeClient, place: Place, change: (store: Store) => Store): Promise<Store> {
  const path = pathIn(place, "Secret", storeName(place));
  const secret = await hosting.send<Manifest>({ path });
  const store = change(storeIn(secret));
  await hosting.send({ method: "PUT", path, body: { ...secret, data: storeObject(place, store).data } });
  return store;
}

export const changeRecord = (
  hosting: KubeClient,
  place: Place,
  change: (record: HostedRecord) => Partial<HostedRecord>,
): Promise<Store> =>
  changeStore(hosting, place, ({ record, keys }) => ({ keys, record: { ...record, ...change(record) } }));
