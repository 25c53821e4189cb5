// Clients remember revisions that a snapshot has not reached, and a watch from one of those misses changes without a word.
// So a restored etcd starts above them all: such watches then fail, and their clients list anew.
import type { Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";

/** For a snapshot that is ahead of the clock. */
const blindJump = 1_000_000_000;

/**
 * Up to the time in microseconds, which rises faster than etcd can write. A fixed jump would not pass the revisions that
 * were served after an earlier restore of the same snapshot.
 */
export function revisionJump(revision: number, timeMs: number): number {
  const jump = timeMs * 1000 - revision;
  return jump > 0 ? jump : blindJump;
}

/** For `snapshot restore`. Every member must be given the same time. */
export async function revisionFlags(host: Host, restorer: string, snapshot: string, timeMs: number): Promise<string[]> {
  const status = await run(host, [restorer, "snapshot", "status", snapshot, "--write-out=json"]);
  const { revision } = JSON.parse(status) as { revision: number };
  return [`--bump-revision=${revisionJump(revision, timeMs)}`, "--mark-compacted"];
}
