import { setMaxListeners } from "node:events";
import { rm } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Host } from "../clients/host/host.ts";
import { thisMachine } from "../clients/host/this-machine.ts";
import type { Credentials } from "../clients/kube/client.ts";
import type { Node } from "../clients/kube/objects.ts";
import { KeeladmError, messageOf } from "../errors.ts";
import { nodePaths } from "../node/paths.ts";
import { agentConfigVersion, type AgentConfig } from "../node/records.ts";
import { noRules } from "../policy/chains.ts";
import { asAdministrator, asNode, ownClientCertificate } from "./api.ts";
import { runControllers } from "./controllers/lead.ts";
import { followNodes } from "./follow-nodes.ts";
import type { Balancer } from "./keep-balancer.ts";
import { keepCertificates } from "./keep-certificates.ts";
import { keepEdge } from "./keep-edge.ts";
import { keepGeneration } from "./keep-generation.ts";
import { keepHealthy } from "./keep-healthy.ts";
import type { Log } from "./log.ts";
import { NodeNetwork } from "./node-network.ts";
import { readRecord } from "./own-files.ts";
import { enforcePolicies } from "./policy/enforcer.ts";
import { loadRules } from "./policy/kernel-rules.ts";
import { keepReporting } from "./report.ts";
import { keepTunnels } from "./tunnel/agent-side.ts";

/** The node agent. It runs until `signal` ends it. */
export async function runAgent(signal: AbortSignal, log: Log): Promise<void> {
  // Each of its loops listens.
  setMaxListeners(0, signal);
  const config = await readRecord<AgentConfig>(nodePaths.agentConfig, agentConfigVersion);
  if (!config) {
    throw new KeeladmError(`${nodePaths.agentConfig} does not exist`, {
      hint: "The agent runs on a node, where `keeladm apply` installs it.",
    });
  }
  const host = thisMachine({ signal });
  const network = new NodeNetwork(host, config, log);
  let ownNode: Node | undefined;
  let onNamed: (name: string) => void;
  const named = new Promise<string>((resolve) => (onNamed = resolve));
  const onOwnNode = (node: Node): void => onNamed((ownNode = node).metadata.name);
  const keepPolicies = async (node: string): Promise<void> => {
    const onReady = (): Promise<void> => network.policiesAreInForce();
    return enforcePolicies({ host, access: asNode, node, sandboxes: nodePaths.sandboxes, onReady }, signal, log);
  };
  const controllers = { ...config, publishesPeers: config.policyPluginFolder !== undefined };
  await Promise.all([
    followNodes(host, network, onOwnNode, signal, log),
    config.policyPluginFolder === undefined ? dropPolicies(host, log) : named.then(keepPolicies),
    named.then((node) => runControllers(controllers, { holder: node, access: asAdministrator }, signal, log)),
    keepTunnelsIfHosted(network.balancer, signal, log),
    network.os.run(signal),
    keepReporting(host, () => ownNode, signal, log),
    keepHealthy(host, signal, log),
    keepCertificates(host, signal, log),
    keepGeneration(host, signal, log),
    keepEdge(host, signal, log),
  ]);
}

async function keepTunnelsIfHosted(balancer: Balancer, signal: AbortSignal, log: Log): Promise<void> {
  while (!balancer.gateway) await sleep(1000, undefined, { signal });
  const credentials = async (): Promise<Credentials | undefined> => (await ownClientCertificate())?.credentials;
  await keepTunnels({ gateway: () => balancer.gateway, credentials }, signal, log);
}

async function dropPolicies(host: Host, log: Log): Promise<void> {
  await loadRules(host, noRules, true).catch((error: unknown) => log(messageOf(error)));
  await rm(nodePaths.sandboxes, { recursive: true, force: true });
}
