import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { BadValue, parseIp } from "./addresses.ts";
import { quoted } from "./file-error.ts";

export function parseCidr(text: string): string {
  const [address = "", prefix] = text.split("/");
  if (!isIP(address) || !ipaddr.isValidCIDR(text)) {
    throw new BadValue(`${quoted(text)} is not a CIDR; write an address and a prefix length, as 10.244.0.0/16`);
  }
  const network = networkOf(text);
  if (network !== `${parseIp(address)}/${prefix}`)
    throw new BadValue(`${quoted(text)} is not the start of its range; write ${network}`);
  return network;
}

/** With no link's name after it, as `fe80::1%eth0` has. */
export const isPlainAddress = (text: string): boolean => isIP(text) !== 0 && !text.includes("%");

export type Family = 4 | 6;

/** Of an address or a range. */
export const familyOf = (text: string): Family => (text.includes(":") ? 6 : 4);

/** Left to guess, the library tries IPv6 first and throws, which for thousands of nodes is most of a plan's time. */
const parserFor = (text: string): typeof ipaddr.IPv4 | typeof ipaddr.IPv6 =>
  familyOf(text) === 4 ? ipaddr.IPv4 : ipaddr.IPv6;

/** The range that an address with a prefix length is in. */
export function networkOf(cidr: string): string {
  const start = parserFor(cidr).networkAddressFromCIDR(cidr);
  return `${parseIp(start.toString())}/${prefixLength(cidr)}`;
}

/** The range's address of this number, which must be below 256. */
export function addressAt(cidr: string, number: number): string {
  const bytes = ipaddr.parse(networkOf(cidr).split("/")[0] ?? "").toByteArray();
  return ipaddr.fromByteArray(bytes.with(-1, (bytes.at(-1) ?? 0) + number)).toString();
}

/** The addresses of an IPv4 subnet that no host can have. */
export function endsOf(cidr: string): Record<"network" | "gateway" | "broadcast", string> {
  const broadcast = ipaddr.IPv4.broadcastAddressFromCIDR(cidr).toString();
  return { network: addressAt(cidr, 0), gateway: addressAt(cidr, 1), broadcast };
}

export function prefixLength(cidr: string): number {
  return parserFor(cidr).parseCIDR(cidr)[1];
}

export function contains(cidr: string, address: string): boolean {
  const parser = parserFor(cidr);
  if (isIP(address) !== familyOf(cidr) || !parser.isValid(address)) return false;
  return parser.parse(address).match(parser.parseCIDR(cidr));
}

export function overlaps(a: string, b: string): boolean {
  const start = (cidr: string): string => parserFor(cidr).parseCIDR(cidr)[0].toString();
  return contains(a, start(b)) || contains(b, start(a));
}
