import { isIP } from "node:net";
import { BadValue, isDnsName } from "../spec/addresses.ts";
import { quoted } from "../spec/file-error.ts";

export function parseSniHost(text: string): string {
  const host = text.toLowerCase();
  if (isIP(host.replace(/^\[|\]$/g, "")) || /(^|\.)\d+$/.test(host))
    throw new BadValue(`${quoted(text)} is an address, and SNI carries only names; use a DNS name`);
  if (host.length > 253 || !isDnsName(host.replace(/^\*\./, ""))) {
    throw new BadValue(
      `${quoted(text)} is not a host name; write one as api.example.com or *.example.com, with no scheme, port or final dot`,
    );
  }
  return host;
}

/** Whether every name that `inner` stands for is one of `outer`'s. A wildcard stands for one label or more. */
export function covers(outer: string, inner: string): boolean {
  return outer === inner || (outer.startsWith("*") && inner.endsWith(outer.slice(1)));
}

/** The names that both stand for, if there are any. */
export function intersection(a: string, b: string): string | undefined {
  if (covers(a, b)) return b;
  return covers(b, a) ? a : undefined;
}
