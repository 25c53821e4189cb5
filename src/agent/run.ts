import { readFile } from "node:fs/promises";
import { thisMachine } from "../clients/host/this-machine.ts";
import type { Node } from "../clients/kube/objects.ts";
import { KeeladmError, unlessMissing } from "../errors.ts";
import { nodePaths } from "../node/paths.ts";
import type { AgentConfig } from "../node/records.ts";
import { decodeRecord } from "../stored.ts";
import { followNodes } from "./follow-nodes.ts";
import { keepCertificates } from "./keep-certificates.ts";
import { keepEdge } from "./keep-edge.ts";
import { keepGeneration } from "./keep-generation.ts";
import { keepHealthy } from "./keep-healthy.ts";
import type { Log } from "./log.ts";
import { NodeNetwork } from "./node-network.ts";
import { keepReporting } from "./report.ts";

/** The node agent. It runs until `signal` ends it. */
export async function runAgent(signal: AbortSignal, log: Log): Promise<void> {
  const text = await unlessMissing(readFile(nodePaths.agentConfig, "utf8"));
  if (text === undefined) {
    throw new KeeladmError(`${nodePaths.agentConfig} does not exist`, {
      hint: "The agent runs on a node, where `keeladm apply` installs it.",
    });
  }
  const host = thisMachine({ signal });
  const network = new NodeNetwork(host, decodeRecord<AgentConfig>(text, nodePaths.agentConfig), log);
  let ownNode: Node | undefined;
  await Promise.all([
    followNodes(network, (node) => (ownNode = node), signal, log),
    network.os.run(signal),
    keepReporting(host, () => ownNode, signal, log),
    keepHealthy(host, signal, log),
    keepCertificates(host, signal, log),
    keepGeneration(host, signal, log),
    keepEdge(host, signal, log),
  ]);
}
