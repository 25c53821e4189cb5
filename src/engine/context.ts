import type { Bundle } from "../artifacts/bundle-file.ts";
import type { Recipient } from "../artifacts/delivery/courier.ts";
import type { Source } from "../artifacts/source.ts";
import type { Streamed } from "../clients/host/files.ts";
import type { KubeadmOptions } from "../node/kubeadm-run.ts";
import type { Machines } from "../providers/machine.ts";
import type { Project } from "../providers/openstack/project.ts";
import type { Timeout } from "../wait.ts";
import type { ControlPlaneClient } from "./control-plane.ts";
import type { ProgressEvent } from "./events.ts";

/** All that an executor can reach. */
export interface ChangeContext {
  readonly signal: AbortSignal;
  /** For a component, a kubelet or a node to become healthy. */
  readonly timeout: Timeout;
  readonly controlPlane: ControlPlaneClient;
  readonly supply: ArtifactSupply;
  readonly machines: Omit<Required<Machines>, "list">;
  /** Set if a pool is in OpenStack. */
  readonly project?: Project | undefined;
  readonly kubeadm: KubeadmOptions;
  readonly hostOf: (node: string) => Promise<Recipient>;
  readonly emit: (event: ProgressEvent) => void;
}

/** Which programs and images a host should get. Nothing is fetched until one is found missing. */
export interface SourceRequest {
  /** Of Kubernetes. On the way through several minor versions, it is not the file's. */
  readonly version: string;
  /** The pool's `runtime.version`. */
  readonly containerd?: string | undefined;
  readonly architecture: string;
  readonly bundle: Bundle | undefined;
  readonly usesPackages: boolean;
}

export interface OsPackagesRequest {
  readonly bundle: Bundle | undefined;
  readonly os: string;
  /** A local virtual machine can reach no package source. */
  readonly isGuest: boolean;
}

export interface ArtifactSupply {
  source(request: SourceRequest): Promise<Source>;
  /** A repository to use in place of the host's own package sources. */
  osPackages(request: OsPackagesRequest): Promise<Streamed | undefined>;
  /** Reads the whole bundle, once in a run. */
  verified(bundle: Bundle): Promise<Bundle>;
  /** For a program that downloads. */
  environment(): Promise<Record<string, string>>;
}
