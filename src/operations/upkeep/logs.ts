import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { script } from "../../clients/host/host.ts";
import { lines } from "../../clients/host/run.ts";
import type { RunOptions } from "../../engine/events.ts";
import { KeeladmError, UsageError } from "../../errors.ts";
import { lineRedactor } from "../../redact.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { inSession } from "../session.ts";
import printScript from "./print-logs.sh";
import { reachNode } from "./reach-node.ts";

export interface LogsOptions extends RunOptions {
  /** A unit, or a container of kube-system such as `etcd`. The default is `kubelet`. */
  readonly source?: string | undefined;
  /** How many of the last lines. The default is 200. */
  readonly lines?: number | undefined;
  /** Goes on with new lines, until `signal` ends it. */
  readonly follow?: boolean | undefined;
  /** What looks like a secret has been removed from each. */
  readonly onLine: (line: string) => void;
}

/** Reads a log on a node's host. It needs no API. */
export async function logs(cluster: Cluster, node: string, options: LogsOptions): Promise<void> {
  const { source = "kubelet", lines: count = 200, follow, onLine } = options;
  if (!/^\w[\w@:.-]*$/.test(source))
    throw new UsageError(`${JSON.stringify(source)} cannot name a unit or a container`);
  return inSession(cluster, options, async (session) => {
    const host = await session.host(await reachNode(session, node));
    const command = await host.start(script(printScript, source, `${count}`, follow ? "follow" : "once"));
    if (!follow) command.stdin.end();
    const redact = lineRedactor();
    createInterface({ input: command.stdout }).on("line", (line) => onLine(redact(line)));
    const [status, stderr] = await Promise.all([command.exited, text(command.stderr)]);
    if (status !== 0)
      throw new KeeladmError(`${node}: ${lines(stderr).at(-1) ?? `reading the log failed with status ${status}`}`);
  });
}
