import type { Argv } from "../../clients/host/host.ts";
import { exitStatus } from "../../errors.ts";
import { exec as execOnHosts } from "../../operations/exec.ts";
import { interactively } from "../interaction.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { printable, printResult, say } from "../output.ts";

interface Flags extends ClusterInvocation {
  readonly pool?: readonly string[] | undefined;
  readonly node?: readonly string[] | undefined;
}

export async function exec(flags: Flags, argv: Argv): Promise<void> {
  const { pool: pools = [], node: nodes = [], output } = flags;
  const cluster = await clusterOf(flags);
  const oneHost = pools.length === 0 && nodes.length === 1;
  const onLine = (node: string, line: string, stream: "stdout" | "stderr"): void => {
    if (output === "text") process[stream].write(`${oneHost ? "" : `${printable(node)}: `}${line}\n`);
  };
  const results = await interactively(flags, (options) =>
    execOnHosts(cluster, argv, { ...options, pools, nodes, onLine }),
  );
  const problems = results
    .filter(({ status }) => status !== 0)
    .map(({ node, status, stderr }) => ({
      host: node,
      message: status === null ? stderr : `exited with status ${status}`,
    }));
  if (output === "json") printResult(output, { results, problems }, String);
  for (const { host, message } of problems) say(`${host}: ${message}`);
  if (problems.length > 0) process.exitCode = exitStatus.failed;
}
