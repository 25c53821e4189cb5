// How keeladm marks what it makes. These marks are its only state in a cloud.
import { RefusedError } from "../../errors.ts";
import type { Resource } from "./resources.ts";

/** Says whose a resource is. It is set by the call that makes the resource, which tags cannot be for a port. */
export interface OwnerTag {
  readonly cluster: string;
  readonly uid: string;
  /** A machine's name, or what else the resource is for. */
  readonly part: string;
  /** Empty for what the pools share. */
  readonly pool: string;
}

export type Owned<T = Resource> = T & { readonly tag: OwnerTag };

export const ownerTagText = ({ cluster, uid, part, pool }: OwnerTag): string =>
  `keeladm/1 cluster=${cluster} uid=${uid} part=${part} pool=${pool}`;

function ownerTagIn(text: string | null | undefined, cluster: string): OwnerTag | undefined {
  const [, format, rest = ""] = /^keeladm\/(\d+) (.*)/.exec(text ?? "") ?? [];
  if (!rest.startsWith(`cluster=${cluster} `)) return undefined;
  if (format !== "1")
    throw new RefusedError(`the cloud's resources have format version ${format}, from a newer keeladm`);
  const { uid = "", part = "", pool = "" } = Object.fromEntries(new URLSearchParams(rest.replaceAll(" ", "&")));
  return { cluster, uid, part, pool };
}

/** No filter of the cloud's is trusted to be exact: only the tag decides. */
export function ownedBy<T extends Pick<Resource, "description">>(
  cluster: string,
  resources: readonly T[],
  textOf: (resource: T) => Resource["description"] = ({ description }) => description,
): Owned<T>[] {
  return resources.flatMap((resource) => {
    const tag = ownerTagIn(textOf(resource), cluster);
    return tag ? [{ ...resource, tag }] : [];
  });
}

/** The parts that are no machine. A colon is in no machine's name. */
export const parts = {
  nodes: "group:",
  pool: (name: string): string => `group:${name}`,
  spread: "spread:",
  virtualIp: (address: string): string => `virtual-ip:${address}`,
  network: "network:",
  api: "api:",
  services: "services:",
} as const;

export const isMachinePart = (part: string): boolean => !part.includes(":");

export const partsNamed = <T>(resources: readonly Owned<T>[], part: string): Owned<T>[] =>
  resources.filter(({ tag }) => tag.part === part);

export const serverTag = (cluster: string): string => `keeladm-${cluster}`;

/**
 * What the cloud controller and the CSI driver put on what they make. With the UID in it, the volumes that were kept from
 * one cluster never pass for those of the next with its name.
 */
export const clusterIdOf = ({ cluster, uid }: Pick<OwnerTag, "cluster" | "uid">): string =>
  `keeladm-${cluster}-${uid.slice(0, 8)}`;

/** The keys of a server's metadata. */
export const metadataKeys = {
  tag: "keeladm",
  /** Until the host has given up the key that came in its user data. */
  injectedKey: "keeladm-injected-host-key",
  hostKey: "keeladm-host-key",
  flavorId: "keeladm-flavor-id",
  imageId: "keeladm-image-id",
  imageName: "keeladm-image-name",
  volumeGiB: "keeladm-volume-gib",
  volumeType: "keeladm-volume-type",
  /** Once its successor serves. */
  replaced: "keeladm-replaced",
} as const;
