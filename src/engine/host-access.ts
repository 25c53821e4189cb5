import type { Host } from "../clients/host/host.ts";
import { KeeladmError, RefusedError, UsageError } from "../errors.ts";
import type { Facts } from "../node/facts.ts";
import type { Machines } from "../providers/machine.ts";
import type { Cluster } from "../spec/cluster.ts";
import type { ObservedNode } from "../state/observed.ts";
import type { Timeout } from "../wait.ts";
import type { ProgressEvent } from "./events.ts";

/** The part of a session through which hosts are read. */
export interface HostAccess {
  readonly cluster: Cluster;
  readonly signal: AbortSignal;
  readonly timeout: Timeout;
  readonly concurrency: number;
  readonly machines: Pick<Machines, "list">;
  host(node: Pick<ObservedNode, "machine">): Promise<Host>;
  facts(node: Pick<ObservedNode, "machine">): Promise<Facts>;
  emit(event: ProgressEvent): void;
  /** Ends the run from within. Whatever is under way fails with `reason`. */
  stop(reason: Error): void;
}

/** A failure that says something of the host, and nothing of the request. */
export function isHostsFault(error: unknown): error is KeeladmError {
  return error instanceof KeeladmError && !(error instanceof UsageError) && !(error instanceof RefusedError);
}
