import type { Flags } from "../spec/cluster.ts";
import { minorOf } from "./versions.ts";

export interface Argument {
  readonly name: string;
  readonly value: string;
}

export const toArguments = (flags: Flags): Argument[] =>
  Object.entries(flags).flatMap(([name, values]) => [values].flat().map((value) => ({ name, value })));

/** The reverse of `toArguments`. */
export function toFlags(list: readonly Argument[]): Flags {
  const flags = new Map<string, Flags[string]>();
  for (const { name, value } of list) flags.set(name, flags.has(name) ? [flags.get(name) ?? [], value].flat() : value);
  return Object.fromEntries(flags);
}

/** The first minor version that has each. */
const since = {
  /** `--upload-certs` and `--control-plane` lost their `experimental-`, and a file can hold the certificate key. */
  certificateKey: 15,
  skipKubeProxy: 16,
  shutdownDelay: 16,
  /** The controller manager takes `node-cidr-mask-size-ipv4` in a cluster of one family, and kubeadm reads no other. */
  masksByFamily: 21,
  patches: 22,
  controlPlaneTaint: 24,
  kubeletPatches: 25,
  noMasterTaint: 25,
  watchTermination: 27,
  nftables: 31,
  /** Flags as lists, `encryptionAlgorithm` and `proxy.disabled`. */
  v1beta4: 31,
  /** Before, kubeadm sorted the values of a repeated flag. */
  flagsInOrder: 35,
  /** The kubelet and kubeadm's preflight refuse cgroup v1 unless told otherwise. */
  cgroupV2Only: 35,
  /** kubeadm passes etcd `--feature-gates`, whichever image that is. */
  etcdFeatureGates: 36,
} as const;

/** How one version of kubeadm wants to be told things. */
export interface Dialect {
  /** The newest that this version reads. */
  readonly apiVersion: string;
  readonly has: (feature: keyof typeof since) => boolean;
  readonly flags: (flags: Flags) => Flags | Argument[];
}

export function dialectOf(version: string): Dialect {
  const minor = minorOf(version);
  const has: Dialect["has"] = (feature) => minor >= since[feature];
  const api = has("v1beta4") ? 4 : has("patches") ? 3 : has("certificateKey") ? 2 : 1;
  return {
    apiVersion: `kubeadm.k8s.io/v1beta${api}`,
    has,
    flags: (flags) => (has("v1beta4") ? toArguments(flags) : flags),
  };
}
