import { setTimeout as sleep } from "node:timers/promises";
import { Mirror } from "../clients/kube/mirror.ts";
import { nodesPath, summariseNode, type Node } from "../clients/kube/objects.ts";
import { messageOf } from "../errors.ts";
import { asNode, ownClientCertificate } from "./api.ts";
import { withoutRepeats, type Log } from "./log.ts";
import type { NodeNetwork, Peer } from "./node-network.ts";

/** A node is not Ready until its agent has synced, so the agent looks often for the sign that it has joined. */
const joinPollMs = 200;
const retryMs = 1000;

function toPeer(node: Node): Peer {
  const { name, controlPlane, address, addresses, podCIDRs } = summariseNode(node);
  return { name, controlPlane, address, addresses, podCIDRs };
}

/** Runs until `signal` ends it. While the API is away, what was last written stays in force. */
export async function followNodes(
  network: NodeNetwork,
  onOwnNode: (node: Node) => void,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  const complain = withoutRepeats(log);
  const followAs = (self: string): Promise<never> => {
    const sync = (): Promise<void> =>
      network.sync([...nodes.items.values()], self).catch((error: unknown) => complain(messageOf(error)));
    const nodes = new Mirror<Node, Peer>({
      path: nodesPath,
      pick(node) {
        if (node.metadata.name === self) onOwnNode(node);
        return toPeer(node);
      },
      onChange: sync,
      // So a route or a rule that something else has removed comes back within a minute.
      onRound() {
        network.distrustBridge();
        return sync();
      },
    });
    network.distrustBridge();
    return asNode((api) => nodes.follow(api), signal);
  };
  for (let waiting = false; ; waiting = false) {
    try {
      await network.followRedirect();
      const certificate = await ownClientCertificate();
      if (certificate) await followAs(certificate.name);
      waiting = true;
      complain("waiting for the node to join");
    } catch (error) {
      complain(messageOf(error));
    }
    // The spread keeps all nodes from coming back to an API server at once.
    await sleep(waiting ? joinPollMs : retryMs * (0.5 + Math.random()), undefined, { signal });
  }
}
