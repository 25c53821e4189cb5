import { spawn } from "node:child_process";
import { once } from "node:events";
import type { RunOptions } from "../../engine/events.ts";
import { exitStatus } from "../../errors.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { inSession } from "../session.ts";
import { reachNode } from "./reach-node.ts";

/** Gives this process's terminal to a login shell on a node's host, and returns the shell's exit status. */
export function openShell(cluster: Cluster, node: string, options: RunOptions): Promise<number> {
  return inSession(cluster, options, async (session) => {
    const { address, ssh } = (await reachNode(session, node)).machine;
    const [program, ...args] = await session.connections.shellArgv({ address, ssh });
    const [status] = (await once(spawn(program, args, { stdio: "inherit", signal: session.signal }), "close")) as [
      number | null,
    ];
    return status ?? exitStatus.failed;
  });
}
