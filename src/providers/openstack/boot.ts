// What a server is made from: its flavor, its image and its boot volume.
import { KeeladmError } from "../../errors.ts";
import type { Difference } from "../../kubeadm/differences.ts";
import { memoized } from "../../memoized.ts";
import type { OpenStackPool } from "../../spec/cluster.ts";
import { quoted } from "../../spec/file-error.ts";
import type { Cloud } from "./cloud.ts";
import { isCloudError } from "./exchange.ts";
import { isNamed, theOne, type Resource, type Server, type Size } from "./resources.ts";
import { metadataKeys } from "./tags.ts";

interface Flavor extends Resource, Size {
  readonly disk: number;
}

interface Image extends Resource {
  readonly status: string;
  readonly min_ram: number;
  readonly min_disk: number;
  /** In bytes. */
  readonly size?: number | null;
  readonly virtual_size?: number | null;
}

export interface Boot {
  readonly flavor: Flavor;
  readonly image: Image;
  /** The name by which Cinder's quotas know it. */
  readonly volumeType?: string | undefined;
}

/** How a server differs from what its pool now asks for. */
export interface Drift {
  readonly values: readonly Difference[];
  /** It was made before servers had a record of their image, so this is judged by the cloud's names of today. */
  readonly isPresumed: boolean;
}

/** Stein's, the first in which a new server's volume can have a type. */
export const volumeTypeVersion = "2.67";

/** For a server's metadata. Clouds rename and retire their images, and that alone must replace no server. */
export const bootRecordOf = ({ flavor, image }: Boot, volume: OpenStackPool["bootVolume"]): object => ({
  [metadataKeys.flavorId]: flavor.id,
  [metadataKeys.imageId]: image.id,
  [metadataKeys.imageName]: image.name || image.id,
  [metadataKeys.volumeGiB]: volume?.sizeGiB.toString(),
  [metadataKeys.volumeType]: volume?.type,
});

const describeVolume = (sizeGiB: number | string | undefined, type: string | undefined): string | undefined =>
  sizeGiB === undefined ? undefined : `${sizeGiB} GiB${type === undefined ? "" : ` of ${type}`}`;

/** The cloud's flavors and images, each read once in a run. */
export class Catalog {
  readonly #cloud: Cloud;
  readonly #flavors = memoized<void, Promise<Flavor[]>>(() => this.#cloud.list("compute", "flavors/detail"));
  readonly #images = memoized((wanted: string): Promise<Image[]> =>
    this.#cloud.list("image", "images", { [/^[0-9a-f-]{36}$/.test(wanted) ? "id" : "name"]: wanted }),
  );
  /** Only for a new server, since a cloud retires images and flavors that old servers still run on. */
  readonly boot: (pool: OpenStackPool) => Promise<Boot> = memoized((pool) => this.#resolve(pool));

  constructor(cloud: Cloud) {
    this.#cloud = cloud;
  }

  async drift(server: Server, pool: OpenStackPool): Promise<Drift | undefined> {
    const { metadata, flavor: running } = server;
    const isPresumed = metadata[metadataKeys.imageId] === undefined;
    const { flavor, image } = isPresumed
      ? await this.#presume(server, pool)
      : {
          flavor: { id: metadata[metadataKeys.flavorId] ?? "", name: running.original_name },
          image: { id: metadata[metadataKeys.imageId] ?? "", name: metadata[metadataKeys.imageName] ?? "" },
        };
    const volume = {
      path: "bootVolume",
      from: describeVolume(metadata[metadataKeys.volumeGiB], metadata[metadataKeys.volumeType]),
      to: describeVolume(pool.bootVolume?.sizeGiB, pool.bootVolume?.type),
    };
    const values = [
      ...(!flavor || isNamed(flavor, pool.flavor) ? [] : [{ path: "flavor", from: flavor.name, to: pool.flavor }]),
      ...(!image || isNamed(image, pool.image) ? [] : [{ path: "image", from: image.name, to: pool.image }]),
      ...(volume.from === volume.to || (isPresumed && !server.image) ? [] : [volume]),
    ];
    return values.length > 0 ? { values, isPresumed } : undefined;
  }

  /** Each is left out where the cloud has nothing by the file's name, which may be that of the very one that it retired. */
  async #presume(
    { flavor: { original_name: name }, image }: Server,
    pool: OpenStackPool,
  ): Promise<Record<"flavor" | "image", Resource | undefined>> {
    const flavors = name === pool.flavor ? [] : await this.#flavors();
    const isOther = flavors.some((each) => isNamed(each, pool.flavor) && each.name !== name);
    const flavor = isOther ? { id: "", name } : undefined;
    if (!image || (await this.#images(pool.image)).length === 0) return { flavor, image: undefined };
    return { flavor, image: (await this.#images(image.id))[0] ?? { id: image.id, name: image.id } };
  }

  async #resolve(pool: OpenStackPool): Promise<Boot> {
    const [flavors, images] = await Promise.all([this.#flavors(), this.#images(pool.image)]);
    const [flavor, image] = [theOne("flavor", pool.flavor, flavors), theOne("image", pool.image, images)];
    requireFit(flavor, image, pool);
    await requireZones(this.#cloud, pool.availabilityZones ?? []);
    const type = pool.bootVolume?.type;
    return { flavor, image, volumeType: type === undefined ? undefined : await volumeTypeNamed(this.#cloud, type) };
  }
}

function requireFit(flavor: Flavor, image: Image, { bootVolume }: OpenStackPool): void {
  if (image.status !== "active")
    throw new KeeladmError(`the image ${quoted(image.name)} is ${image.status}, and not active`);
  if (!bootVolume && flavor.disk === 0)
    throw new KeeladmError(
      `the flavor ${quoted(flavor.name)} has no disk; give the pool a bootVolume with its sizeGiB`,
    );
  const neededGiB = Math.max(image.min_disk, Math.ceil((image.virtual_size ?? image.size ?? 0) / 1024 ** 3));
  if (bootVolume && bootVolume.sizeGiB < neededGiB)
    throw new KeeladmError(`the image ${quoted(image.name)} needs a bootVolume of ${neededGiB} GiB or more`);
  if (image.min_ram > flavor.ram || (!bootVolume && neededGiB > flavor.disk))
    throw new KeeladmError(`the flavor ${quoted(flavor.name)} is smaller than the image ${quoted(image.name)} needs`);
}

async function requireZones(cloud: Cloud, wanted: readonly string[]): Promise<void> {
  if (wanted.length === 0) return;
  type Zone = { zoneName: string; zoneState: { available: boolean } };
  const zones = ((await cloud.get<Zone[]>("compute", "os-availability-zone")) ?? [])
    .filter(({ zoneState }) => zoneState.available)
    .map(({ zoneName }) => ({ id: zoneName, name: zoneName }));
  // An administrator may name a host after the zone.
  for (const zone of wanted.filter((each) => !each.includes(":"))) theOne("availability zone", zone, zones);
}

async function volumeTypeNamed(cloud: Cloud, type: string): Promise<string> {
  await cloud.send("compute", "GET", "limits", undefined, volumeTypeVersion).catch((error: unknown) => {
    if (!isCloudError(error, 406)) throw error;
    throw new KeeladmError(`bootVolume.type needs Nova's API ${volumeTypeVersion}, from Stein; leave the type out`);
  });
  return theOne("volume type", type, await cloud.list<Resource>("block-storage", "types")).name;
}
