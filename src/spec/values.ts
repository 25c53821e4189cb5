import { BadValue, isDnsName } from "./addresses.ts";
import { quoted } from "./file-error.ts";

export const defaultKubernetesVersion = "1.34.3";

export function parseVersion(text: string): string {
  const version = text.replace(/^v/i, "");
  if (/^1\.(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})$/.test(version)) return version;
  const example = /^1\.\d+$/.test(version) ? `${version}.0` : defaultKubernetesVersion;
  throw new BadValue(`${quoted(text)} is not a full Kubernetes version; write all three numbers, as "${example}"`);
}

/** Cluster and pool names become parts of host names and paths. */
export function parseName(text: string): string {
  if (!/^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$/.test(text)) {
    throw new BadValue(`${quoted(text)} is not a name; use at most 40 lower-case letters, digits and inner hyphens`);
  }
  return text;
}

/** A node's name is also the value of its hostname label, which holds 63 characters. */
export function isNodeName(text: string): boolean {
  return text.length <= 63 && isDnsName(text);
}

export function parseNodeName(text: string): string {
  if (!isNodeName(text.toLowerCase())) {
    throw new BadValue(`${quoted(text)} is not a node name; use at most 63 letters, digits, hyphens and dots`);
  }
  return text.toLowerCase();
}

const labelPart = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const labelPartRule = "at most 63 letters, digits, and inner - _ .";

export function parseLabelKey(text: string): string {
  const slash = text.indexOf("/");
  if (!labelPart.test(text.slice(slash + 1)) || (slash >= 0 && !isDnsName(text.slice(0, slash)))) {
    throw new BadValue(`${quoted(text)} is not a label key: an optional DNS name and /, then ${labelPartRule}`);
  }
  return text;
}

export function parseLabelValue(text: string): string {
  if (text !== "" && !labelPart.test(text))
    throw new BadValue(`${quoted(text)} is not a label value: ${labelPartRule}`);
  return text;
}

export interface Taint {
  readonly key: string;
  readonly value?: string | undefined;
  readonly effect: "NoSchedule" | "PreferNoSchedule" | "NoExecute";
}

const taintEffects = ["NoSchedule", "PreferNoSchedule", "NoExecute"] as const;

export function parseTaint(text: string): Taint {
  const [, key, value, effectText] = /^([^=:]+)(?:=([^:]*))?:(.*)$/.exec(text) ?? [];
  const effect = taintEffects.find((known) => known === effectText);
  if (key === undefined || effect === undefined) {
    throw new BadValue(`${quoted(text)} is not a taint; write KEY[=VALUE]:EFFECT, with ${taintEffects.join(", ")}`);
  }
  return { key: parseLabelKey(key), ...(value ? { value: parseLabelValue(value) } : {}), effect };
}

export function formatTaint({ key, value, effect }: Taint): string {
  return `${key}${value ? `=${value}` : ""}:${effect}`;
}

export const isFlagName = (text: string): boolean => /^[a-z0-9][-a-z0-9]*$/.test(text);

export function parseFlagName(text: string): string {
  if (!isFlagName(text)) {
    throw new BadValue(`${quoted(text)} is not a flag's name; write it with no leading dashes, as audit-log-maxage`);
  }
  return text;
}

/** kubeadm joins the kubelet's flags into one line of an environment file, which systemd splits at white space. */
export function parseKubeletFlagValue(text: string): string {
  if (/[\s"'\\$`]/.test(text)) {
    throw new BadValue(`${quoted(text)} cannot be passed as a kubelet flag; set it under kubelet.configuration`);
  }
  return text;
}

export function parsePath(text: string): string {
  // ssh would expand ${NAME}, and has no way to escape it.
  if (text === "" || /\p{Cc}|\$\{/u.test(text)) throw new BadValue(`${quoted(text)} is not a usable path`);
  return text;
}

export function parseCount(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new BadValue(`${quoted(text)} is not a count; write a whole number, 0 or more`);
  return Number(text);
}

export function parseGibibytes(text: string): number {
  if (/^[1-9]\d{0,6}$/.test(text)) return Number(text);
  throw new BadValue("write a whole number of GiB with no unit, such as 50");
}

/** How many of a pool's workers may be out of service at once. */
export type MaxUnavailable = { readonly count: number } | { readonly percent: number };

/** How many of so many workers may be away at once. */
export const allowedAway = (workers: number, limit: MaxUnavailable = { percent: 20 }): number =>
  Math.max(1, "count" in limit ? limit.count : Math.floor((workers * limit.percent) / 100));

export function parseMaxUnavailable(text: string): MaxUnavailable {
  const [, digits, percent] = /^(\d{1,9}) ?(%)?$/.exec(text) ?? [];
  const number = Number(digits);
  if (number >= 1 && !(percent && number > 100)) return percent ? { percent: number } : { count: number };
  throw new BadValue(`${quoted(text)} is neither a whole number from 1, nor a percentage from 1% to 100%`);
}

export function parseBoolean(text: string): boolean {
  if (/^(true|yes|on)$/i.test(text)) return true;
  if (/^(false|no|off)$/i.test(text)) return false;
  throw new BadValue(`${quoted(text)} is neither true nor false`);
}

const secondsIn = { d: 86_400, h: 3600, m: 60, s: 1 };

/** Reads `90s`, `6h`, `1h30m` or `7d` as seconds. */
export function parseDuration(text: string): number {
  const parts = /^(?:(?<d>\d{1,5})d)?(?:(?<h>\d{1,6})h)?(?:(?<m>\d{1,7})m)?(?:(?<s>\d{1,9})s)?$/.exec(text)?.groups;
  const seconds = Object.entries(secondsIn).reduce((sum, [unit, size]) => sum + Number(parts?.[unit] ?? 0) * size, 0);
  if (seconds === 0) throw new BadValue(`${quoted(text)} is not a duration; write one with its unit, as 90s, 6h or 7d`);
  return seconds;
}

export function parseCaCertHash(text: string): string {
  if (!/^sha256:[0-9a-f]{64}$/.test(text)) throw new BadValue(`${quoted(text)} is not sha256: and 64 hex digits`);
  return text;
}

export function parseInterfaceName(text: string): string {
  if (!/^\w[\w.-]{0,14}$/.test(text)) throw new BadValue(`${quoted(text)} is not the name of a network interface`);
  return text;
}

export function parseRouterId(text: string): number {
  if (parseCount(text) < 1 || Number(text) > 255) throw new BadValue("a router id is from 1 to 255");
  return Number(text);
}

/** Takes a line of a `.pub` file or of `ssh-keyscan`. The text is not quoted in the error, in case it is a private key. */
export function parseHostKey(text: string): string {
  const [, type, key = ""] = /^(?:\S+\s+)?((?:ssh|ecdsa)-[\w-]+)\s+([\w+/]+=*)(?:[ \t].*)?$/.exec(text) ?? [];
  if (type && key.length % 4 === 0 && Buffer.from(key, "base64").includes(type)) return `${type} ${key}`;
  throw new BadValue(
    "write the host's whole public key, as in /etc/ssh/ssh_host_ed25519_key.pub, and not a fingerprint",
  );
}
