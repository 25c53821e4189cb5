// keeladm's own programs in a hosted control plane. Each comes in a ConfigMap, and runs on a stock image of Node.
import type { ControllerSettings } from "../../node/records.ts";
import type { Place } from "../../state/hosted/place.ts";

export interface HostedPrograms {
  readonly sidecar: string;
  readonly upkeep: string;
}

export interface SidecarSettings extends ControllerSettings {
  readonly replicas: number;
}

export interface UpkeepSettings {
  readonly place: Place;
  readonly keep: number;
  /** In seconds. */
  readonly every: number;
}

/** What one run of the upkeep is for. The last two are a snapshot's kind too. */
export type UpkeepTask = "scheduled" | "before-upgrade" | "before-restore";

export const programPaths = {
  folder: "/opt/keeladm",
  program: "/opt/keeladm/program.mjs",
  /** Where a pod has its volume: an etcd member's, or that of the snapshots. */
  volume: "/var/lib/keeladm",
  /** The store in S3, with its keys. */
  sender: "/etc/kubernetes/keeladm/backups.json",
} as const;

/** A pod that holds a volume open for `restore` listens here, on its loopback alone. */
export const volumePort = 8133;

/** Each history of the cluster has a folder of its own, so a restore writes over nothing. */
export const dataFolderOf = (generation: number): string => `${programPaths.volume}/etcd-${generation}`;

/** How long a new API server is held back for etcd. After that, it says best itself what is wrong. */
export const etcdWaitSeconds = 120;
