import type { Identification } from "../node/facts.ts";
import type { ClusterState, KnownNode } from "../state/cluster-state.ts";
import type { ChangeContext } from "./context.ts";
import type { ProgressEvent } from "./events.ts";
import type { Stage } from "./stage.ts";

/** How the engine reaches one cluster: a session does over SSH, and the agent on its own node. */
export interface Driver {
  readonly signal: AbortSignal;
  /** How many hosts are changed at once. */
  readonly concurrency: number;
  emit(event: ProgressEvent): void;
  /** The hosts of `unchanged` need not be read again. */
  observe(unchanged?: readonly KnownNode[]): Promise<ClusterState>;
  /** Asks one host again whose it is. */
  identify(node: KnownNode): Promise<Identification>;
  requireLock(state: ClusterState): void;
  /** The run goes on when this host's lock ends, and takes it again as it next observes. */
  expectLockLoss?(node: KnownNode): void;
  /** Runs a stage. Until it ends, its hosts may pass files on to each other. */
  duringStage?<T>(stage: Stage, work: () => Promise<T>): Promise<T>;
  context(state: ClusterState, node: string | undefined): ChangeContext;
}
