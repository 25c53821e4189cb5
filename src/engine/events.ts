import type { Providers } from "../providers/custom.ts";
import type { Action } from "./action.ts";

/** What a run reports as it goes. Later releases may add types. */
export type ProgressEvent =
  | { readonly type: "action-started" | "action-finished" | "action-failed"; readonly action: Action }
  | { readonly type: "note" | "warning"; readonly text: string }
  /** A line of kubeadm's output. */
  | { readonly type: "output"; readonly node: string; readonly text: string };

/** What every operation on a cluster takes. */
export interface RunOptions {
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((event: ProgressEvent) => void) | undefined;
  /** Your own machine providers, by the names that pools give them. */
  readonly providers?: Providers | undefined;
  /** How many hosts are read or changed at once. The default is 32. A new cluster's control planes all start together. */
  readonly concurrency?: number | undefined;
  /** Raises kubeadm's verbosity. */
  readonly verbose?: boolean | undefined;
  /** Asked at most once, when sudo needs a password that the file does not give. */
  readonly askSudoPassword?: ((host: string) => Promise<string | undefined>) | undefined;
}
