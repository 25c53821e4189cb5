// The addresses that Services of the type LoadBalancer are given.
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { BadValue, parseIp } from "../addresses.ts";
import { familyOf, parseCidr, prefixLength, type Family } from "../cidr.ts";
import { quoted } from "../file-error.ts";

/** Consecutive addresses, both ends included. */
export interface Span {
  readonly family: Family;
  readonly first: bigint;
  readonly last: bigint;
}

const widths = { 4: 32, 6: 128 } as const;

const numberOf = (address: string): bigint =>
  BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString("hex")}`);

/** Of an address, a CIDR or `FIRST-LAST` that is known to be valid. */
export function spanOf(text: string): Span {
  const [start = "", end = start] = text.replace(/\/.*/, "").split("-");
  const family = familyOf(start);
  const rest = text.includes("/") ? (1n << BigInt(widths[family] - prefixLength(text))) - 1n : 0n;
  return { family, first: numberOf(start) & ~rest, last: numberOf(end) | rest };
}

export const intersect = (a: Span, b: Span): boolean => a.family === b.family && a.first <= b.last && b.first <= a.last;

/** Returns a function that gives the range which an address is in, if any. A host's name is in none. */
export function rangeFinder(ranges: readonly string[]): (address: string) => string | undefined {
  const spans = ranges.map(spanOf);
  return (address) => {
    if (spans.length === 0 || isIP(address) === 0) return undefined;
    const own = spanOf(address.replace(/%.*/, ""));
    return ranges[spans.findIndex((span) => intersect(span, own))];
  };
}

const unusable = {
  "0.0.0.0/8": "unspecified",
  "127.0.0.0/8": "loopback",
  "169.254.0.0/16": "link-local",
  "224.0.0.0/4": "multicast",
  "::/127": "loopback",
  "::ffff:0:0/96": "IPv4-mapped",
  "fe80::/10": "link-local",
  "ff00::/8": "multicast",
};

/** Reads an address, a CIDR or `FIRST-LAST`, and gives it in a form that MetalLB takes. */
export function parseServiceAddresses(text: string): string {
  const range = parseRange(text);
  const span = spanOf(range);
  if (span.first > span.last) throw new BadValue(`the range ${quoted(text)} ends before it starts`);
  const [, kind] = Object.entries(unusable).find(([cidr]) => intersect(span, spanOf(cidr))) ?? [];
  if (kind) throw new BadValue(`${quoted(text)} holds ${kind} addresses, which a Service cannot have`);
  const isAtEdge = (address: bigint): boolean => [0n, 255n].includes(address % 256n);
  if (span.family === 4 && span.last - span.first < 2n && isAtEdge(span.first) && isAtEdge(span.last))
    throw new BadValue(`${quoted(text)} has no address to give out, since those that end in .0 or .255 are left out`);
  return range;
}

function parseRange(text: string): string {
  if (text.includes("%")) throw new BadValue(`${quoted(text)} names a link; write the address alone`);
  if (/,|[^-–\s]\s+[^-–\s]/.test(text))
    throw new BadValue("write one address, CIDR or range for each item of the list");
  const ends = text.split(/[-–]/).map((end) => end.trim());
  const [first = "", last = ""] = ends;
  if (ends.length === 1) return parseCidr(text.includes("/") ? text : `${parseIp(text)}/${widths[familyOf(text)]}`);
  if (ends.length > 2 || !isIP(first) || isIP(first) !== isIP(last))
    throw new BadValue(`${quoted(text)} is not a range; write both ends in full, as 192.0.2.200-192.0.2.220`);
  return `${parseIp(first)}-${parseIp(last)}`;
}
