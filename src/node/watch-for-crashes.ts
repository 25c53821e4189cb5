import { setTimeout as sleep } from "node:timers/promises";
import type { Host } from "../clients/host/host.ts";
import { ConnectionError } from "../clients/ssh/errors.ts";
import { KeeladmError, messageOf } from "../errors.ts";
import { explainCrashes, isCrashLooping, readCrashes, type Crashes } from "./failure-causes.ts";

const firstCheckMs = 12_000;
const checkIntervalMs = 4000;

/**
 * Runs work that waits for the kubelet or a static pod. A crash loop ends it early, minutes before its own timeout, and
 * any failure is given its cause from the host's logs.
 */
export async function watchingForCrashes(
  host: Host,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const finished = new AbortController();
  const watching = AbortSignal.any([signal, finished.signal]);
  const watch = async (): Promise<never> => {
    const before: Crashes = await readCrashes(host);
    await sleep(firstCheckMs, undefined, { signal: watching });
    for (let asked = performance.now(); !isCrashLooping(before, await readCrashes(host)); asked = performance.now()) {
      // On a slow host, looking must not take the time that what is watched needs to start.
      await sleep(Math.max(checkIntervalMs, 8 * (performance.now() - asked)), undefined, { signal: watching });
    }
    throw new KeeladmError("it is not coming up");
  };
  try {
    await Promise.race([work(watching), watch()]);
  } catch (error) {
    if (signal.aborted || error instanceof ConnectionError) throw error;
    throw new KeeladmError([messageOf(error), ...explainCrashes(await readCrashes(host))].join("\n"), { cause: error });
  } finally {
    finished.abort();
  }
}
