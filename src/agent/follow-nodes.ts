import { setTimeout as sleep } from "node:timers/promises";
import type { Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { Mirror } from "../clients/kube/mirror.ts";
import { nodesPath, summariseNode, type Node } from "../clients/kube/objects.ts";
import { messageOf } from "../errors.ts";
import { answerCall } from "./answer-call.ts";
import { asNode, ownClientCertificate } from "./api.ts";
import { withoutRepeats, type Log } from "./log.ts";
import type { NodeNetwork, Peer } from "./node-network.ts";
import { joinsByItself } from "./own-files.ts";

/** A node is not Ready until its agent has synced, so the agent looks often for the sign that it has joined, and then for the API. */
const joinPollMs = 200;
const retryMs = 1000;
/** A node listens for other control planes only once its own have been away for longer than a restart takes. */
const lostMs = 15_000;

function toPeer(node: Node): Peer {
  const { name, controlPlane, address, addresses, podCIDRs } = summariseNode(node);
  return { name, controlPlane, address, addresses, podCIDRs };
}

/** Runs until `signal` ends it. While the API is away, what was last written stays in force. */
export async function followNodes(
  host: Host,
  network: NodeNetwork,
  onOwnNode: (node: Node) => void,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  const complain = withoutRepeats(log);
  let [hadNode, lostSince]: [boolean, number | undefined] = [false, undefined];
  // A Node that is deleted goes in a watch. One that is missing from a new listing was lost in a restore, and a kubelet
  // registers only as it starts.
  const noteOwnNode = async (hasNode: boolean, isListing: boolean): Promise<void> => {
    if (isListing && hadNode && !hasNode && joinsByItself()) {
      log("the cluster has lost this Node, so the kubelet restarts to register again");
      await run(host, ["systemctl", "restart", "kubelet.service"]);
    }
    [hadNode, lostSince] = [hasNode, undefined];
  };
  const listenIfLost = async (): Promise<void> => {
    lostSince ??= performance.now();
    const self = performance.now() - lostSince > lostMs && joinsByItself() && (await ownClientCertificate());
    if (self) await answerCall(host, self, network.balancer.gateway ?? network.config.gateway, log);
  };
  const followAs = (self: string): Promise<never> => {
    const sync = (): Promise<void> =>
      network.sync([...nodes.items.values()], self).catch((error: unknown) => complain(messageOf(error)));
    const nodes: Mirror<Node, Peer> = new Mirror({
      path: nodesPath,
      pick(node) {
        if (node.metadata.name === self) onOwnNode(node);
        return toPeer(node);
      },
      onChange: (changed) => sync().then(() => noteOwnNode(nodes.items.has(self), changed === undefined)),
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
      await network.balancer.findWay();
      const certificate = await ownClientCertificate();
      if (certificate) await followAs(certificate.name);
      waiting = true;
      complain("waiting for the node to join");
    } catch (error) {
      complain(messageOf(error));
      await listenIfLost().catch((second: unknown) => complain(messageOf(second)));
    }
    const isJoining = waiting || (!hadNode && performance.now() - (lostSince ?? 0) < lostMs);
    // The spread keeps all nodes from coming back to an API server at once.
    await sleep(isJoining ? joinPollMs : retryMs * (0.5 + Math.random()), undefined, { signal });
  }
}
