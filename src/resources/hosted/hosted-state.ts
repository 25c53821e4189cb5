import type { ChangeContext } from "../../engine/context.ts";
import { hostingOf } from "../../engine/change.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Diff, HasRun, Resource } from "../../engine/resource.ts";
import type { Gateway } from "../../kubeadm/hosted/gateway.ts";
import type { Hosted, OwnExposure } from "../../spec/cluster.ts";
import { hostedOf } from "../../spec/resolve.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import type { Hosting } from "../../state/hosted/hosting.ts";
import type { Place } from "../../state/hosted/place.ts";
import type { HostedRecord, KeyFiles } from "../../state/hosted/store.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** The class that a new cluster's volumes get, where the file names none. */
    readonly defaultStorageClass?: string | undefined;
  }
}

/** The state of a cluster whose control plane is hosted. */
export interface HostedState extends ClusterState {
  readonly hosting: Hosting;
  readonly gateway: Gateway;
  readonly hosted: Hosted;
  readonly expose: OwnExposure;
  readonly place: Place;
  /** For a cluster that does not exist yet, what it will start with. */
  readonly record: HostedRecord;
  readonly keys: KeyFiles;
}

export function hostedStateOf(state: ClusterState): HostedState | undefined {
  const { hosting, gateway, cluster } = state;
  const [hosted, { expose }] = [hostedOf(cluster), cluster.api];
  if (!hosting || !gateway || !hosted || !expose) return undefined;
  const { storageClass = state.defaultStorageClass ?? "", volumeSizeGiB } = hosted;
  const { keys, record } = hosting.store ?? {
    keys: {},
    record: {
      uid: state.uid ?? "",
      generation: 0,
      configuration: state.configuration,
      images: state.packagedImages,
      storage: { storageClass, volumeSizeGiB },
      size: hosted.replicas,
      volumes: {},
    },
  };
  return { ...state, hosting, gateway, hosted, expose, place: hosting.place, keys, record };
}

/** All of etcd's first members have been seen to serve. */
export const hasFormed = ({ record }: HostedState): boolean => Object.keys(record.volumes).length > 0;

/** A rotation is under way, or encryption is being turned on. Its steps have said what restarts for them. */
export const changesKeys = ({ record }: HostedState): boolean =>
  record.encryptionStep !== undefined || Object.keys(record.rotations ?? {}).length > 0;

/** A resource that has nothing to say of control planes on hosts. */
export const hostedResource = (
  name: string,
  diff: (state: HostedState, hasRun: HasRun) => Diff,
  observe?: (state: HostedState, hosting: HostingCluster, context: ChangeContext) => Promise<Partial<ClusterState>>,
): Resource => ({
  name,
  diff(state, hasRun) {
    const hosted = hostedStateOf(state);
    return hosted ? diff(hosted, hasRun) : {};
  },
  async observe(state, context) {
    const hosted = hostedStateOf(state);
    return hosted && observe ? observe(hosted, await hostingOf(context), context) : {};
  },
});
