import { streamedFile, type HostFile, type Streamed } from "../clients/host/files.ts";
import type { PackagedImages } from "../kubeadm/images.ts";
import type { Request } from "./download.ts";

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

/** Where a host can download an artifact for itself. */
export interface Publication {
  /** Whoever gets no answer from this need not try. */
  readonly server: Request;
  /** Has the operator's machine ask for the checksums, and download nothing large. */
  locate(): Promise<Located>;
}

export interface Located {
  /** One, unless they are an image's blobs. */
  readonly downloads: readonly { readonly request: Request; readonly sha256: string }[];
  /** The rest of an image's OCI layout. */
  readonly layout?: readonly HostFile<string | Uint8Array>[];
}

/** A program, an image or a package repository on its way to hosts. */
export interface Artifact {
  /** Downloads it to this machine, if need be. */
  content(): Promise<Streamed>;
  readonly publication?: Publication | undefined;
  /** Anyone can download it, so it may pass between hosts unencrypted. */
  readonly isPublic: boolean;
}

interface Parts<Part> {
  /** Set where the images are not the Kubernetes project's own. */
  readonly packagedImages?: PackagedImages | undefined;
  file(name: FileName): Part;
  /** An archive that containerd imports. */
  image(name: string): Part;
}

/** One version of Kubernetes, and what it runs on, for one architecture. */
export interface Source extends Parts<Artifact> {
  /** The program that restores the snapshots of this version of etcd. */
  etcdutl(version: string): Promise<Streamed>;
}

/** The same as paths on this machine. */
export interface Origin extends Parts<Promise<string>> {
  etcdutl(version: string): Promise<string>;
  readonly published?: Parts<Publication>;
}

export const privateArtifact = (content: Streamed): Artifact => ({ content: async () => content, isPublic: false });

export const sourceOf = (origin: Origin): Source => ({
  packagedImages: origin.packagedImages,
  file: (name) => ({
    content: () => origin.file(name).then(streamedFile),
    publication: origin.published?.file(name),
    isPublic: true,
  }),
  image: (name) => ({
    content: () => origin.image(name).then(streamedFile),
    publication: origin.published?.image(name),
    isPublic: true,
  }),
  etcdutl: (version) => origin.etcdutl(version).then(streamedFile),
});
