// Cinder's volumes. Nova makes those that servers boot from, and the CSI driver those that hold data.
import { KeeladmError } from "../../errors.ts";
import { waitUntilClear } from "../../wait.ts";
import type { Cloud } from "./cloud.ts";
import type { Resource } from "./resources.ts";
import { waiting, type Work } from "./work.ts";

interface Volume extends Resource {
  readonly size: number;
  readonly status: string;
  readonly metadata: Readonly<Record<string, string | undefined>>;
}

/** A volume that Cinder's CSI driver has made for a cluster. */
export interface DataVolume {
  readonly id: string;
  readonly sizeGiB: number;
  /** The PersistentVolumeClaim as NAMESPACE/NAME, or else the volume's name. */
  readonly claim: string;
}

export async function dataVolumes(cloud: Cloud, clusterIds: readonly string[]): Promise<DataVolume[]> {
  return (await cloud.list<Volume>("block-storage", "volumes/detail"))
    .filter(({ metadata }) => clusterIds.includes(metadata["cinder.csi.openstack.org/cluster"] ?? ""))
    .map(({ id, name, size, metadata }) => {
      const [namespace, claim] = ["namespace", "name"].map((key) => metadata[`csi.storage.k8s.io/pvc/${key}`]);
      return { id, sizeGiB: size, claim: claim === undefined ? name : `${namespace}/${claim}` };
    })
    .sort((a, b) => a.claim.localeCompare(b.claim));
}

/** Returns the volume once Cinder has done with it, or `undefined` if it is gone. */
export async function awaitDeletion({ cloud, signal }: Work, id: string): Promise<Volume | undefined> {
  let volume: Volume | undefined;
  const obstacle = async (): Promise<string | undefined> => {
    volume = await cloud.get<Volume>("block-storage", `volumes/${id}`);
    return volume && ["deleting", "detaching"].includes(volume.status) ? `it is ${volume.status}` : undefined;
  };
  await waitUntilClear(obstacle, { ...waiting, what: `the volume ${id}`, signal });
  return volume;
}

/** Cinder refuses one that has a snapshot or is attached, and nothing here overrules that. */
export async function deleteVolume(work: Work, id: string): Promise<void> {
  if (!(await awaitDeletion(work, id))) return;
  await work.cloud.delete("block-storage", `volumes/${id}`);
  const left = await awaitDeletion(work, id);
  if (left) throw new KeeladmError(`Cinder could not delete the volume ${id}, which is ${left.status}`);
}
