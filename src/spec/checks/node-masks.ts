// How much of the pod range the controller manager gives each node.
import { familyOf, prefixLength, type Family } from "../cidr.ts";
import { findingAt, type Finding } from "../file-error.ts";
import type { Setting } from "./written-flags.ts";

export const maskFlag = "node-cidr-mask-size";
export const maskFlagOf = (family: Family): string => `${maskFlag}-ipv${family}`;

const usualMasks = { 4: 24, 6: 64 } as const;
/** Leaves room for a gateway and one pod. */
const longestMasks = { 4: 30, 6: 126 } as const;
/** Kubernetes divides a range into no more than 2 to this power. */
export const mostNodeBits = 16;

/** 0 stands for the usual one. */
const maskIn = ({ values }: Setting): number => (/^\d{1,3}$/.test(values.at(-1) ?? "") ? Number(values.at(-1)) : NaN);

export function nodeMaskOf(flags: readonly Setting[], family: Family): number {
  const given = flags.filter(({ name }) => name === maskFlag || name === maskFlagOf(family));
  return given.map(maskIn).find((mask) => mask > 0) ?? usualMasks[family];
}

export function fitsUsualMask(cidr: string): boolean {
  const nodeBits = usualMasks[familyOf(cidr)] - prefixLength(cidr);
  return nodeBits >= 0 && nodeBits <= mostNodeBits;
}

/** The controller manager does not start with any of these. */
export function* checkNodeMasks(flags: readonly Setting[], podCIDRs: readonly string[]): Generator<Finding> {
  const families = podCIDRs.map(familyOf);
  const masks = flags.filter((flag) => /^node-cidr-mask-size(-ipv[46])?$/.test(flag.name) && maskIn(flag) !== 0);
  for (const flag of masks) {
    const { name, path } = flag;
    const family = name === maskFlag ? (families[0] ?? 4) : name === maskFlagOf(4) ? 4 : 6;
    if (name === maskFlag && (families.length > 1 || masks.length > 1))
      yield findingAt(path, `: use ${families.map(maskFlagOf).join(" and ")} in its place`, { atKey: true });
    else if (!families.includes(family)) yield findingAt(path, `: podCIDRs has no IPv${family} range`, { atKey: true });
    else if (!(maskIn(flag) <= longestMasks[family]))
      yield findingAt(path, ` must be a prefix length of at most ${longestMasks[family]}, with no slash`);
  }
}
