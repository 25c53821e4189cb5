import type { Host } from "../../clients/host/host.ts";
import type { Description } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { Diff, Resource } from "../../engine/resource.ts";
import type { ComponentName } from "../../kubeadm/paths.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import type { KeyFiles } from "../../state/hosted/store.ts";
import type { Problem } from "../../state/problem.ts";
import type { Timeout } from "../../wait.ts";
import type { RotatedKey } from "./progress.ts";

/** The steps that give a control plane other files, and restart what reads them. */
export const hostSteps = ["trusted", "switched", "dropped"] as const;
export type HostStep = (typeof hostSteps)[number];

/**
 * A controller manager that outlives several restarts of its API server waits longer each time before it watches again.
 * Past 50 s it takes the nodes for dead, and their pods out of their Services.
 */
export const apiServerRestart: readonly ComponentName[] = ["kube-apiserver", "kube-controller-manager"];

export type { KeyFiles };

export interface NewKeys {
  readonly id: string;
  readonly files: Readonly<Record<HostStep, KeyFiles>>;
}

/** What is particular to one kind of key. Each is rotated in the same steps: trust both, switch, move everyone, drop the old. */
export interface Rotation {
  readonly key: RotatedKey;
  /** As in "the new …". */
  readonly noun: string;
  /** What `make` is given of today's files, below the `pki` folder. One of the optional ones may be missing. */
  readonly reads: { readonly needed: readonly string[]; readonly optional?: readonly string[] };
  /** `now` is by the control planes' clocks. */
  readonly make: (old: KeyFiles, now: number) => NewKeys | Promise<NewKeys>;
  readonly restarts: Readonly<Record<HostStep, readonly ComponentName[]>>;
  /** More to do on a control plane. `install` puts the step's files in place, and `restart` follows it. */
  readonly around?: Partial<
    Record<
      HostStep,
      (host: Host, work: Record<"install" | "restart", () => Promise<void>>, timeout: Timeout) => Promise<void>
    >
  >;
  /** Why it cannot be done in this cluster. */
  readonly problems: (state: ClusterState) => readonly Problem[];
  /** It is asked only while the rotation is under way, or about to be. */
  readonly observe?: Resource["observe"];
  /** Once every control plane has switched. */
  readonly announce?: ClusterWork;
  /** The nodes' part. `id` is missing until the keys are made. */
  readonly moveNodes?: (state: ClusterState, id: string | undefined) => Diff;
  /** The last step at which the old key still works. Its description names who will then be refused. */
  readonly settle: ClusterWork;
  /** Once the old key has been dropped. */
  readonly finish?: (context: ChangeContext, id: string) => Promise<void>;
}

export interface ClusterWork {
  readonly kind: string;
  readonly describe: (state: ClusterState, id: string | undefined) => Description;
  readonly run?: (context: ChangeContext) => Promise<void>;
}
