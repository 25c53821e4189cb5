import { isIP, isIPv4 } from "node:net";
import ipaddr from "ipaddr.js";
import { BadValue } from "./addresses.ts";
import { quoted } from "./file-error.ts";

export function parseCidr(text: string): string {
  const [address = "", prefix] = text.split("/");
  if (!isIP(address) || !ipaddr.isValidCIDR(text)) {
    throw new BadValue(`${quoted(text)} is not a CIDR; write an address and a prefix length, as 10.244.0.0/16`);
  }
  if (!isIPv4(address)) throw new BadValue(`${quoted(text)} is an IPv6 range; only IPv4 clusters are supported`);
  const network = `${ipaddr.IPv4.networkAddressFromCIDR(text).toString()}/${Number(prefix)}`;
  if (network !== text) throw new BadValue(`${quoted(text)} is not the start of its range; write ${network}`);
  return text;
}

export function prefixLength(cidr: string): number {
  return ipaddr.parseCIDR(cidr)[1];
}

export function contains(cidr: string, address: string): boolean {
  if (!isIP(address) || !ipaddr.isValid(address)) return false;
  const [network, bits] = ipaddr.parseCIDR(cidr);
  const parsed = ipaddr.parse(address);
  return parsed.kind() === network.kind() && parsed.match(network, bits);
}

export function overlaps(a: string, b: string): boolean {
  const start = (cidr: string): string => ipaddr.parseCIDR(cidr)[0].toString();
  return contains(a, start(b)) || contains(b, start(a));
}
