import { streamedFile, type Streamed } from "../clients/host/files.ts";
import type { PackagedImages } from "../kubeadm/images.ts";

export const architectures = ["amd64", "arm64"] as const;
export type Architecture = (typeof architectures)[number];
export const ownArchitecture: Architecture = process.arch === "arm64" ? "arm64" : "amd64";

export const nodePrograms = ["kubeadm", "kubelet", "kubectl"] as const;
/** runc is one program. The others are `.tar.gz` files, laid out as their projects release them. */
export const runtimeParts = ["containerd", "runc", "cni-plugins", "node"] as const;
export type RuntimePart = (typeof runtimeParts)[number];
/** Of the projects' releases. What is built from packages is of none. */
export type RuntimeReleases = Readonly<Partial<Record<RuntimePart, string | undefined>>>;
export type FileName = (typeof nodePrograms)[number] | RuntimePart;

/** One version of Kubernetes, and what it runs on, for one architecture. */
export interface Source<Part = Streamed> {
  /** Set where the images are not the Kubernetes project's own. */
  readonly packagedImages?: PackagedImages | undefined;
  file(name: FileName): Promise<Part>;
  /** An archive that containerd imports. */
  image(name: string): Promise<Part>;
  /** The program that restores the snapshots of this version of etcd. */
  etcdutl(version: string): Promise<Part>;
}

/** A source that gives paths on this machine. */
export type Origin = Source<string>;

export const streamedFrom = (origin: Origin): Source => ({
  packagedImages: origin.packagedImages,
  file: (name) => origin.file(name).then(streamedFile),
  image: (name) => origin.image(name).then(streamedFile),
  etcdutl: (version) => origin.etcdutl(version).then(streamedFile),
});
