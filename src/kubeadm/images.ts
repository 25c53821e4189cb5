import { minorOf, oldestMinor } from "./versions.ts";

/** No such name can resolve, so a missing image fails at once and nothing is ever pulled from a stranger. */
export const packagedRepository = "images.invalid";

/** Left on a host whose images were built from packages, so that kubeadm can be told their names. */
export interface PackagedImages {
  readonly repository: string;
  readonly etcdTag: string;
  readonly corednsTag: string;
}

/** The release that an image's tag stands for, as 3.6.5 for `3.6.5-0` or `v3.6.5`. */
export const etcdVersionIn = (tag: string): string | undefined =>
  /^v?(3\.\d+\.\d+(?:-(?:alpha|beta|rc)\.\d+)?)/.exec(tag)?.[1];

/** Those of a kubeadm of each minor version, from 1.32 on. A later version than these gets the last. */
const tags = [
  { etcd: "3.5.16-0", coredns: "v1.11.3" },
  { etcd: "3.5.21-0", coredns: "v1.12.0" },
  { etcd: "3.6.5-0", coredns: "v1.12.1" },
  { etcd: "3.6.6-0", coredns: "v1.13.1" },
  { etcd: "3.6.8-0", coredns: "v1.14.2" },
  { etcd: "3.7.0-0", coredns: "v1.14.6" },
] as const;

export const defaultTags = (version: string): (typeof tags)[number] =>
  tags.findLast((_, index) => oldestMinor + index <= minorOf(version)) ?? tags[0];
