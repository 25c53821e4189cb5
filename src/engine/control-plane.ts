import type { EtcdClient } from "../clients/etcd/client.ts";
import type { HostFile } from "../clients/host/files.ts";
import type { Credentials, KubeClient } from "../clients/kube/client.ts";
import type { CertificateRequest } from "../node/client-certificate.ts";
import type { Machine } from "../providers/machine.ts";
import type { ClusterState } from "../state/cluster-state.ts";
import type { Observed, ObservedNode } from "../state/observed.ts";

export type ObservedControlPlane = Pick<Observed, "api" | "apiFailure" | "etcd">;

/** How the API, etcd, the keys and the lock are reached. `hosts/` has the way for control planes that are hosts. */
export interface ControlPlane {
  /** `nodes` are the file's, as far as their hosts tell. */
  observe(nodes: readonly ObservedNode[]): Promise<ObservedControlPlane>;
  client(state: ClusterState): ControlPlaneClient;
  readonly lock: ClusterLock;
  close(): void;
}

export interface ControlPlaneClient {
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
