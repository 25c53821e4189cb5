import type { ChangedValue } from "../kubeadm/differences.ts";

/** One step of a plan. It holds no secret. */
export interface Action {
  /** Later releases may add kinds. */
  readonly kind: string;
  /** The topic, such as `kubelet` or `addons`. */
  readonly resource: string;
  readonly node?: string;
  /** Which add-on, pool or etcd member it concerns. */
  readonly subject?: string;
  /** Why it is needed. */
  readonly summary: string;
  /** The summary, and then the three lists in words. */
  readonly reason: string;
  readonly values: readonly ChangedValue[];
  readonly restarts: readonly string[];
  readonly destroys: readonly string[];
  /** Set when the action restarts or removes something, and so must be confirmed. */
  readonly impact?: "restart" | "remove";
}
