import type { Duplex } from "node:stream";
import type { EtcdClient } from "../clients/etcd/client.ts";
import type { HostFile } from "../clients/host/files.ts";
import type { Credentials, KubeClient } from "../clients/kube/client.ts";
import type { CertificateRequest } from "../node/client-certificate.ts";
import type { Machine } from "../providers/machine.ts";
import type { ClusterState } from "../state/cluster-state.ts";
import type { Hosting } from "../state/hosted/hosting.ts";
import type { Place } from "../state/hosted/place.ts";
import type { Observed, ObservedNode } from "../state/observed.ts";

export type ObservedControlPlane = Pick<Observed, "api" | "apiFailure" | "etcd" | "hosting">;

/** How the API, etcd, the keys and the lock are reached. `hosts/` has the way to hosts, and `pods/` that to a hosted control plane. */
export interface ControlPlane {
  /** `nodes` are the file's, as far as their hosts tell. */
  observe(nodes: readonly ObservedNode[]): Promise<ObservedControlPlane>;
  /** The part of that which needs no API, where no host tells it. */
  observeHosting?(): Promise<Hosting>;
  client(state: ClusterState): ControlPlaneClient;
  /** For work that has not observed the API. `node` is the control plane that it has chosen, where those are hosts. */
  reach(node: ObservedNode | undefined, retrySeconds: number): Promise<ReachedApi>;
  readonly lock: ClusterLock;
  close(): void;
}

export interface ReachedApi extends Pick<ControlPlaneClient, "issueCertificate"> {
  readonly api: KubeClient;
}

/** The cluster in which a hosted control plane runs. */
export interface HostingCluster {
  readonly api: KubeClient;
  readonly place: Place;
  dial(pod: string, port: number): Promise<Duplex>;
  /** For a run's last change, if that deletes the namespace with the lock in it. */
  releaseLock(): Promise<void>;
  /** A container's last lines. */
  log(pod: string, container: string, options: { lines: number; previous?: boolean }): Promise<string>;
}

export interface ControlPlaneClient {
  /** Only for a hosted control plane. */
  hosting?(): Promise<HostingCluster>;
  api(): Promise<KubeClient>;
  etcd(): Promise<EtcdClient>;
  /** Why the API does not answer now, if it does not. */
  apiFailure(): Promise<string | undefined>;
  /** By their paths on a control plane. One of `optional` that is missing is left out. */
  readKeys(paths: readonly string[], optional?: readonly string[]): Promise<HostFile[]>;
  /** It needs no API. */
  issueCertificate(request: CertificateRequest): Promise<Credentials>;
  /** Serves the API on 127.0.0.1 while `work` runs, for another program. */
  withLocalPort<T>(work: (port: number) => Promise<T>): Promise<T>;
}

/** Keeps two runs from changing one cluster. */
export interface ClusterLock {
  /** Locks what it can. Returns whether it has got more, since what was observed before may then be stale. */
  acquire(controlPlanes: readonly Machine[]): Promise<boolean>;
  /** Throws unless enough is locked to keep every other run out. From then on, the run stops if that is lost. */
  require(state: ClusterState): void;
  /** While a host is down, no other run can have its lock either. So a reboot need not stop the run. */
  expectLoss(machine: Machine): void;
  release(): Promise<void>;
}
