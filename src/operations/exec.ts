import pLimit from "p-limit";
import type { Argv } from "../clients/host/host.ts";
import { attempt } from "../clients/host/run.ts";
import type { RunOptions } from "../engine/events.ts";
import { KeeladmError } from "../errors.ts";
import type { Cluster } from "../spec/cluster.ts";
import { findNode, poolsNamed } from "../state/named-node.ts";
import { silence } from "../state/observed.ts";
import { inSession, observeOwnHosts } from "./session.ts";

export interface ExecOptions extends RunOptions {
  /** With neither these nor `nodes`, the command runs on every host. */
  readonly pools?: readonly string[] | undefined;
  /** By name, or by the address in the file. */
  readonly nodes?: readonly string[] | undefined;
  readonly onLine?: ((node: string, line: string, stream: "stdout" | "stderr") => void) | undefined;
}

export interface ExecResult {
  readonly node: string;
  /** `null` if the command could not be run. `stderr` then says why. */
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Runs a command as root on hosts, all at once. No shell reads its arguments. */
export async function exec(cluster: Cluster, argv: Argv, options: ExecOptions = {}): Promise<ExecResult[]> {
  const { pools = [], nodes = [], onLine } = options;
  const inPools = poolsNamed(cluster, pools).map(({ name }) => name);
  return inSession(cluster, options, async (session) => {
    const state = await observeOwnHosts(session);
    const named = nodes.map((name) => findNode(state, name));
    const chosen = state.listed.filter(
      (node) => pools.length + nodes.length === 0 || inPools.includes(node.pool.name) || named.includes(node),
    );
    return pLimit(session.concurrency).map(chosen, async (node): Promise<ExecResult> => {
      const notRun = (stderr: string): ExecResult => ({ node: node.name, status: null, stdout: "", stderr });
      if (!node.facts) return notRun(silence(node).message);
      try {
        return {
          node: node.name,
          ...(await attempt(await session.host(node), argv, {
            onLine: (line, stream) => onLine?.(node.name, line, stream),
          })),
        };
      } catch (error) {
        if (!(error instanceof KeeladmError)) throw error;
        return notRun(error.message);
      }
    });
  });
}
