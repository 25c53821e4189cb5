import { RefusedError } from "../../errors.ts";
import { allFinished } from "../../wait.ts";
import type { Cloud } from "./cloud.ts";

/** Says whose a resource is. It is set by the call that makes the resource, which tags cannot be for a port. */
export interface OwnerTag {
  readonly cluster: string;
  readonly uid: string;
  /** A machine's name, or what else the resource is for. */
  readonly part: string;
  /** Empty for what the pools share. */
  readonly pool: string;
}

export const ownerTagText = ({ cluster, uid, part, pool }: OwnerTag): string =>
  `keeladm/1 cluster=${cluster} uid=${uid} part=${part} pool=${pool}`;

function ownerTagIn(text: string | undefined, cluster: string): OwnerTag | undefined {
  const [, format, rest = ""] = /^keeladm\/(\d+) (.*)/.exec(text ?? "") ?? [];
  if (!rest.startsWith(`cluster=${cluster} `)) return undefined;
  if (format !== "1")
    throw new RefusedError(`the cloud's resources have format version ${format}, from a newer keeladm`);
  const { uid = "", part = "", pool = "" } = Object.fromEntries(new URLSearchParams(rest.replaceAll(" ", "&")));
  return { cluster, uid, part, pool };
}

export const serverTag = (cluster: string): string => `keeladm-${cluster}`;

/** The keys of a server's metadata. */
export const metadataKeys = {
  tag: "keeladm",
  /** Until the host has given up the key that came in its user data. */
  injectedKey: "keeladm-injected-host-key",
  hostKey: "keeladm-host-key",
} as const;

export interface Resource {
  readonly id: string;
  readonly name: string;
  readonly description?: string;
}

export interface Server extends Resource {
  readonly status: string;
  readonly metadata: Readonly<Record<string, string | undefined>>;
  readonly fault?: { readonly message: string };
  readonly "OS-EXT-STS:task_state"?: string | null;
}

export interface Port extends Resource {
  readonly device_id: string;
  readonly fixed_ips: readonly { readonly ip_address: string }[];
  readonly security_groups: readonly string[];
  readonly allowed_address_pairs?: readonly { readonly ip_address: string }[];
}

export interface FloatingIp extends Resource {
  readonly floating_ip_address: string;
  readonly port_id: string | null;
}

export interface Rule {
  readonly direction: string;
  readonly ethertype: string;
  readonly protocol?: string | null;
  readonly port_range_min?: number | null;
  readonly port_range_max?: number | null;
  readonly remote_ip_prefix?: string | null;
  readonly remote_group_id?: string | null;
}

export interface SecurityGroup extends Resource {
  readonly security_group_rules: readonly (Rule & { readonly id: string })[];
}

export type Owned<T = Resource> = T & { readonly tag: OwnerTag };

/** All that the project holds of one cluster. */
export interface Survey {
  readonly servers: readonly Owned<Server>[];
  readonly ports: readonly Owned<Port>[];
  readonly floatingIps: readonly Owned<FloatingIp>[];
  readonly securityGroups: readonly Owned<SecurityGroup>[];
  readonly serverGroups: readonly Owned[];
  /** The project's security groups that are not the cluster's. */
  readonly otherGroups: readonly Resource[];
}

export const partsNamed = <T>(resources: readonly Owned<T>[], part: string): Owned<T>[] =>
  resources.filter(({ tag }) => tag.part === part);

export const everythingIn = ({ otherGroups: _others, ...owned }: Survey): Owned[] => Object.values(owned).flat();

/** No filter of the cloud's is trusted to be exact: only the tag decides. */
export async function survey(cloud: Cloud, cluster: string): Promise<Survey> {
  const inProject = { project_id: await cloud.projectId() };
  const owned = <T extends Resource>(
    resources: readonly T[],
    textOf: (resource: T) => string | undefined = ({ description }) => description,
  ): Owned<T>[] =>
    resources.flatMap((resource) => {
      const tag = ownerTagIn(textOf(resource), cluster);
      return tag ? [{ ...resource, tag }] : [];
    });
  const [listed, allPorts, floatingIps, groups, serverGroups] = await Promise.all([
    cloud.list<Server>("compute", "servers/detail", { tags: serverTag(cluster) }),
    cloud.list<Port>("network", "ports", inProject),
    cloud.list<FloatingIp>("network", "floatingips", inProject),
    cloud.list<SecurityGroup>("network", "security-groups", inProject),
    cloud.list<Resource>("compute", "os-server-groups"),
  ]);
  const [ports, securityGroups, seen] = [owned(allPorts), owned(groups), new Set(listed.map(({ id }) => id))];
  // A listing can miss a new server, and one whose tags someone has changed. It leaves out why one was never placed.
  const missed = ports.map(({ device_id }) => device_id).filter((id) => id !== "" && !seen.has(id));
  const read = (id: string): Promise<Server | undefined> => cloud.get<Server>("compute", `servers/${id}`);
  const found = await allFinished([
    ...listed.map(async (server) => (server.status === "ERROR" ? read(server.id) : server)),
    ...missed.map(read),
  ]);
  const servers = found.flatMap((server) => server ?? []).filter(({ status }) => status !== "DELETED");
  return {
    servers: owned(servers, ({ metadata }) => metadata[metadataKeys.tag]),
    ports,
    floatingIps: owned(floatingIps),
    securityGroups,
    serverGroups: owned(serverGroups, ({ name }) => name),
    otherGroups: groups.filter(({ id }) => !securityGroups.some((group) => group.id === id)),
  };
}
