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
