import { familyOf, networkOf, type Family } from "../spec/cidr.ts";

export interface HostNetwork {
  readonly address: string;
  /** The address with its prefix length. */
  readonly cidr: string;
  readonly interface: string;
}

export interface HostNetworks {
  readonly networks: readonly HostNetwork[];
  /** The sources of the default routes: at most one of each family. */
  readonly defaultAddresses: readonly string[];
  /** The link of the IPv6 default route, where the kernel itself listens to router advertisements. */
  readonly advertisedLink?: string | undefined;
}

interface Link {
  readonly ifname?: string;
  /** Missing for a link that is down. */
  readonly addr_info?: readonly { readonly local?: string; readonly prefixlen?: number; readonly temporary?: true }[];
}

interface Route {
  readonly dev?: string;
  readonly prefsrc?: string;
}

/** Reads the JSON of `ip address`, and of `ip route` for each family. `listening` are the links that take advertisements. */
export function parseNetworks(
  links: string,
  routes: Record<Family, string>,
  listening: readonly string[],
): HostNetworks {
  const networks = (JSON.parse(links || "[]") as Link[]).flatMap(({ ifname = "", addr_info = [] }) =>
    addr_info.flatMap(({ local, prefixlen, temporary }) =>
      local && !temporary ? [{ address: local, cidr: `${local}/${prefixlen}`, interface: ifname }] : [],
    ),
  );
  const routeOf = (family: Family): Route => (JSON.parse(routes[family] || "[]") as Route[])[0] ?? {};
  return {
    networks,
    defaultAddresses: ([4, 6] as const).flatMap((family) => {
      const { prefsrc, dev } = routeOf(family);
      return prefsrc ?? addressOn(networks, dev, family) ?? [];
    }),
    advertisedLink: listening.find((link) => link === routeOf(6).dev),
  };
}

/** A virtual IP has no network of its own, so an address that has one comes first. */
function addressOn(networks: readonly HostNetwork[], link: string | undefined, family: Family): string | undefined {
  const candidates = networks.filter((network) => network.interface === link && familyOf(network.address) === family);
  return (candidates.find(({ cidr }) => !cidr.endsWith(family === 4 ? "/32" : "/128")) ?? candidates[0])?.address;
}

export const linkOf = (networks: readonly HostNetwork[], address: string | undefined): string | undefined =>
  networks.find((network) => network.address === address)?.interface;

/** The address that the file lists is taken if the host has it. Behind NAT it does not, and the default route decides. */
export function chooseAddress(
  { networks, defaultAddresses }: HostNetworks,
  podCIDRs: readonly string[],
  nodeInterface: string | undefined,
  listed = "",
): string | undefined {
  const family = familyOf(podCIDRs[0] ?? "");
  const listedOn = linkOf(networks, listed);
  const link = nodeInterface ?? listedOn;
  if (listedOn !== undefined && link === listedOn && familyOf(listed) === family) return listed;
  const fallback = nodeInterface ? undefined : defaultAddresses.find((each) => familyOf(each) === family);
  return addressOn(networks, link, family) ?? fallback;
}

export function secondAddressOf(
  { networks }: HostNetworks,
  [, range]: readonly string[],
  first: string | undefined,
): string | undefined {
  return range && addressOn(networks, linkOf(networks, first), familyOf(range));
}

/** The ranges in which these addresses of a host lie. */
export const rangesOf = (networks: readonly HostNetwork[], addresses: readonly (string | undefined)[]): string[] =>
  networks.filter(({ address }) => addresses.includes(address)).map(({ cidr }) => networkOf(cidr));
