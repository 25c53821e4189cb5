import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { HttpClient } from "../clients/http.ts";
import { nodeNameIn } from "../clients/kube/certificates.ts";
import { apiConnection, KubeClient, type Credentials } from "../clients/kube/client.ts";
import { nodesPath, summariseNode, type Node } from "../clients/kube/objects.ts";
import { messageOf, unlessMissing } from "../errors.ts";
import { kubeadmPaths, ports } from "../kubeadm/paths.ts";
import { nodePaths } from "../node/paths.ts";
import { withoutRepeats, type Log } from "./log.ts";
import type { NodeNetwork, Peer } from "./node-network.ts";

/** Also how soon a route or a rule that something else removed comes back. */
const watchSeconds = 60;
/** A node is not Ready until its agent has synced, so the agent looks often for the sign that it has joined. */
const joinPollMs = 200;
const retryMs = 1000;

export function throughBalancer(credentials: Credentials): HttpClient {
  return apiConnection(async () => connect({ host: "127.0.0.1", port: ports.balancer, noDelay: true }), credentials);
}

function toPeer(node: Node): Peer {
  const { name, controlPlane, address, addresses, podCIDRs } = summariseNode(node);
  return { name, controlPlane, address, addresses, podCIDRs };
}

/** Who the agent is to the API server. `undefined` until the node has joined. */
export async function ownClientCertificate(): Promise<{ name: string; credentials: Credentials } | undefined> {
  // Read anew each time, because the kubelet replaces its certificate before that expires.
  const pem = await unlessMissing(readFile(kubeadmPaths.kubeletCertificate, "utf8"));
  if (!pem) return undefined;
  return {
    name: nodeNameIn(pem) ?? "",
    credentials: { ca: await readFile(nodePaths.ca, "utf8"), cert: pem, key: pem },
  };
}

/** Runs until `signal` ends it. While the API is away, what was last written stays in force. */
export async function followNodes(
  network: NodeNetwork,
  onOwnNode: (node: Node) => void,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  const complain = withoutRepeats(log);
  const followAs = async (self: string, credentials: Credentials): Promise<void> => {
    const http = throughBalancer(credentials);
    const close = (): void => http.close();
    const pick = (node: Node): Peer => {
      if (node.metadata.name === self) onOwnNode(node);
      return toPeer(node);
    };
    const sync = (peers: Peer[]): Promise<void> =>
      network.sync(peers, self).catch((error: unknown) => complain(messageOf(error)));
    signal.addEventListener("abort", close);
    try {
      await mirror(new KubeClient(http, { seconds: 0, signal }), pick, sync, () => network.distrustBridge());
    } finally {
      signal.removeEventListener("abort", close);
      close();
    }
  };
  for (let waiting = false; ; waiting = false) {
    try {
      await network.followRedirect();
      const certificate = await ownClientCertificate();
      if (certificate) await followAs(certificate.name, certificate.credentials);
      waiting = true;
      complain("waiting for the node to join");
    } catch (error) {
      complain(messageOf(error));
    }
    // The spread keeps all nodes from coming back to an API server at once.
    await sleep(waiting ? joinPollMs : retryMs * (0.5 + Math.random()), undefined, { signal });
  }
}

async function mirror(
  client: KubeClient,
  pick: (node: Node) => Peer,
  sync: (peers: Peer[]) => Promise<void>,
  onRound: () => void,
): Promise<never> {
  const listed = await client.list(nodesPath, pick);
  const peers = new Map(listed.items.map((peer) => [peer.name, peer]));
  for (let { resourceVersion } = listed; ;) {
    onRound();
    await sync([...peers.values()]);
    for await (const { type, object } of client.watch<Node>(nodesPath, resourceVersion, watchSeconds)) {
      resourceVersion = object.metadata.resourceVersion ?? resourceVersion;
      if (type === "BOOKMARK") continue;
      const peer = pick(object);
      // Most events are heartbeats, which change nothing that matters here.
      if (type !== "DELETED" && isDeepStrictEqual(peers.get(peer.name), peer)) continue;
      if (type === "DELETED") peers.delete(peer.name);
      else peers.set(peer.name, peer);
      await sync([...peers.values()]);
    }
  }
}
