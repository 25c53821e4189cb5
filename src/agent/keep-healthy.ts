import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Host } from "../clients/host/host.ts";
import { changeLockPath } from "../clients/host/lock.ts";
import { attempt, run } from "../clients/host/run.ts";
import { messageOf } from "../errors.ts";
import { healthProblem } from "../node/components.ts";
import { nodePaths } from "../node/paths.ts";
import type { Log } from "./log.ts";
import { joinsByItself } from "./own-files.ts";

const checkSeconds = 20;
const graceSeconds = 60;

/** containerd comes first, since a kubelet cannot be healthy without it. */
async function unhealthyUnit(host: Host): Promise<string | undefined> {
  if ((await attempt(host, ["timeout", "10", "ctr", "version"])).status !== 0) return "containerd";
  return (await healthProblem(host, "kubelet")) === undefined ? undefined : "kubelet";
}

/**
 * Restarts a kubelet or a containerd that stays unhealthy. One that was stopped is left for `apply`, where that reaches
 * the node: someone may be at work on it.
 */
export async function keepHealthy(host: Host, signal: AbortSignal, log: Log): Promise<void> {
  for (let failing: { unit: string; since: number } | undefined; ;) {
    await sleep(checkSeconds * 1000, undefined, { signal });
    try {
      const isSettled = existsSync(nodePaths.record) && !existsSync(nodePaths.previous);
      const unit = isSettled ? await unhealthyUnit(host) : undefined;
      if (unit !== failing?.unit) failing = unit === undefined ? undefined : { unit, since: performance.now() };
      if (!failing || performance.now() - failing.since < graceSeconds * 1000) continue;
      const verb = joinsByItself() ? "restart" : "try-restart";
      log(`${failing.unit} has been unhealthy for a minute: systemctl ${verb}`);
      await run(host, ["flock", "--close", "--nonblock", changeLockPath, "systemctl", verb, failing.unit]);
    } catch (error) {
      log(messageOf(error));
    }
    failing = undefined;
  }
}
