import { setTimeout as sleep } from "node:timers/promises";
import type { KubeClient } from "../clients/kube/client.ts";
import { messageOf } from "../errors.ts";
import type { ApiAccess } from "./api.ts";
import { withoutRepeats, type Log } from "./log.ts";

const pauseMs = { first: 100, most: 2000 };

/** Starts `work` again whenever it ends, until `signal` does. */
export async function persistently(work: () => Promise<unknown>, signal: AbortSignal, log: Log): Promise<void> {
  const complain = withoutRepeats(log);
  for (let pause = pauseMs.first; !signal.aborted;) {
    const started = performance.now();
    await work().catch((error: unknown) => signal.aborted || complain(messageOf(error)));
    pause = performance.now() - started > 10 * pauseMs.most ? pauseMs.first : Math.min(2 * pause, pauseMs.most);
    // The spread keeps all nodes from coming back to an API server at once.
    await sleep(pause * (0.5 + Math.random()), undefined, { signal }).catch(() => {});
  }
}

/** Keeps each mirror up to date on connections of its own, until `signal` ends it. */
export async function keepMirrors(
  mirrors: readonly { follow(api: KubeClient): Promise<never> }[],
  access: ApiAccess,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  await Promise.all(
    mirrors.map((mirror) => persistently(() => access((api) => mirror.follow(api), signal), signal, log)),
  );
}
