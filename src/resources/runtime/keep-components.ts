import { script, type Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { components } from "../../kubeadm/paths.ts";
import { awaitExit, awaitHealthy, processIds } from "../../node/components.ts";
import type { Timeout } from "../../wait.ts";
import hasSandboxScript from "./has-sandbox.sh";

/**
 * A containerd that starts may take a sandbox that runs for a leaked one, and end it. The kubelet then restarts that pod,
 * but only some seconds later: by then the next control plane could be restarting too.
 */
export async function keepingComponents(host: Host, timeout: Timeout, restart: () => Promise<unknown>): Promise<void> {
  const found = await Promise.all(components.map(async (name) => ({ name, pids: await processIds(host, [name]) })));
  const running = found.filter(({ pids }) => pids.length > 0);
  await restart();
  for (const { name, pids } of running)
    if (!(await run(host, script(hasSandboxScript, name)))) await awaitExit(host, pids, timeout);
  await awaitHealthy(
    host,
    running.map(({ name }) => name),
    timeout,
  );
}
