import { isIP, isIPv4, isIPv6 } from "node:net";
import ipaddr from "ipaddr.js";
import { quoted } from "./file-error.ts";

/** Thrown by the parsers of single values. The schema adds the position. */
export class BadValue extends Error {}

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

export interface Destination {
  readonly address: string;
  readonly user?: string;
  readonly port?: number;
}

/** `count` hosts at consecutive addresses. A range stays unexpanded until the total has been checked. */
export interface HostRange extends Destination {
  readonly count: number;
}

const dnsName = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$/;

export function isDnsName(text: string): boolean {
  return text.length <= 253 && dnsName.test(text);
}

export const isDnsLabel = (text: string): boolean => isDnsName(text) && !text.includes(".");

export function joinHostPort(host: string, port: number): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

export function parsePort(text: string): number {
  const port = Number(text);
  if (!/^\d+$/.test(text) || port < 1 || port > 65535) {
    throw new BadValue(`${quoted(text)} is not a port; write a number from 1 to 65535`);
  }
  return port;
}

/** Neither a user nor a host may start with `-`, which ssh would take for an option. */
export function parseUser(text: string): string {
  if (!/^\w[\w.@-]*$/.test(text)) throw new BadValue(`${quoted(text)} is not a user name`);
  return text;
}

export function parseIp(text: string): string {
  if (!isIP(text) || !ipaddr.isValid(text)) throw new BadValue(`${quoted(text)} is not an IP address`);
  const address = ipaddr.parse(text);
  return address instanceof ipaddr.IPv6 ? address.toRFC5952String() : text;
}

function parseHost(text: string): string {
  // The resolver would read 10.1 as 10.0.0.1 and 010.0.0.1 as 8.0.0.1.
  if (/^[\d.]+$/.test(text) || text.includes(":")) return parseIp(text);
  if (!/^\w[\w.-]*$/.test(text) || text.length > 253) {
    throw new BadValue(`${quoted(text)} is not a host; write one [user@]host[:port] for each item of the list`);
  }
  return text;
}

function splitPort(text: string): { host: string; port?: number } {
  const [, host, port] = /^\[([^\]]*)\](?::(.*))?$/.exec(text) ?? /^([^:]*):([^:]*)$/.exec(text) ?? [];
  return { host: host ?? text, ...(port === undefined ? {} : { port: parsePort(port) }) };
}

/** Reads `[user@]host[:port]`, where the host may be a range of IPv4 addresses, `FIRST-LAST`. */
export function parseHostRange(text: string): HostRange {
  const bare = text.replace(/^ssh:\/\//, "");
  const at = bare.lastIndexOf("@");
  if (bare.slice(0, Math.max(at, 0)).includes(":"))
    throw new BadValue("a host takes no password; write [user@]host[:port]");
  const { host, ...port } = splitPort(bare.slice(at + 1));
  const login = { ...(at < 0 ? {} : { user: parseUser(bare.slice(0, at)) }), ...port };
  const [, first, last] = /^(\d+\.\d+\.\d+\.\d+) ?[-–] ?([\d.]+)$/.exec(host) ?? [];
  if (first === undefined || last === undefined) return { ...login, address: parseHost(host), count: 1 };
  if (!isIPv4(last))
    throw new BadValue(`${quoted(host)} is not a range; write both ends in full, as 10.0.0.1-10.0.0.3`);
  const count = toNumber(last) - toNumber(parseIp(first)) + 1;
  if (count < 1) throw new BadValue(`the range ${quoted(host)} ends before it starts`);
  return { ...login, address: first, count };
}

export function parseDestination(text: string): Destination {
  const { count, ...destination } = parseHostRange(text);
  if (count > 1) throw new BadValue(`${quoted(text)} is a range, but one host is needed here`);
  return destination;
}

export function addressesIn({ address, count }: HostRange): string[] {
  if (count === 1) return [address];
  return Array.from({ length: count }, (_, index) => ipaddr.IPv4.parse(String(toNumber(address) + index)).toString());
}

function toNumber(address: string): number {
  return ipaddr.IPv4.parse(address).octets.reduce((sum, octet) => sum * 256 + octet);
}

export function parseEndpoint(text: string): Endpoint {
  if (text.includes("@")) throw new BadValue("an endpoint takes no user or password; write host[:port]");
  const bare = text.replace(/^https:\/\//i, "");
  if (/\/./.test(bare))
    throw new BadValue(`${quoted(text)} is not an endpoint; write host[:port] or https://host[:port]`);
  const { host, port } = splitPort(bare.replace(/\/$/, ""));
  if (host.startsWith("*")) throw new BadValue(`${quoted(text)} is a wildcard, which cannot be dialled`);
  return { host: parseCertificateName(host), port: port ?? (bare === text ? 6443 : 443) };
}

export function parseCertificateName(text: string): string {
  if (/^[\d.]+$/.test(text) || isIP(text)) return parseIp(text);
  const name = text.toLowerCase();
  if (!isDnsName(name.replace(/^\*\./, ""))) throw new BadValue(`${quoted(text)} is not a DNS name or an IP address`);
  return name;
}
