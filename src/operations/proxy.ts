import { once } from "node:events";
import { createServer, type AddressInfo, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { dialFrom } from "../clients/host/tunnel.ts";
import type { RunOptions } from "../engine/events.ts";
import type { Session } from "../engine/session.ts";
import { hasCode, KeeladmError, UsageError } from "../errors.ts";
import { ports } from "../kubeadm/paths.ts";
import type { Cluster } from "../spec/cluster.ts";
import { hostedOf } from "../spec/resolve.ts";
import { isMember, type KnownNode } from "../state/cluster-state.ts";
import { inSession, reachControlPlane } from "./session.ts";

export interface ProxyOptions extends RunOptions {
  /** On 127.0.0.1. With 0, any free one is taken. */
  readonly port: number;
  readonly onListening?: ((port: number) => void) | undefined;
}

/** Passes connections on a local port to the API, through SSH, until `signal` ends it. TLS stays between the client and the API. */
export async function proxy(cluster: Cluster, options: ProxyOptions): Promise<void> {
  if (hostedOf(cluster))
    throw new UsageError("a hosted cluster is reached through its gateway, and needs no proxy", {
      hint: "`keeladm kubeconfig --server HOST:PORT` dials the gateway at another address.",
    });
  return inSession(cluster, options, async (session) => {
    const { state } = await reachControlPlane(session);
    // Any node's balancer will do, and each SSH connection carries only a few streams, so all nodes share the load.
    const load = new Map<KnownNode, number>(state.listed.filter(isMember).map((node) => [node, 0]));
    const server = createServer({ noDelay: true, pauseOnConnect: true }, (socket) => void relay(session, socket, load));
    try {
      await once(server.listen(options.port, "127.0.0.1"), "listening");
    } catch (error) {
      throw hasCode(error, "EADDRINUSE")
        ? new KeeladmError(`port ${options.port} is in use`, { hint: "Choose another with --port." })
        : error;
    }
    options.onListening?.((server.address() as AddressInfo).port);
    if (!session.signal.aborted) await once(session.signal, "abort");
    server.close();
  });
}

async function relay(session: Session, socket: Socket, load: Map<KnownNode, number>): Promise<void> {
  socket.on("error", () => {});
  const count = (node: KnownNode, change: number): unknown => load.set(node, (load.get(node) ?? 0) + change);
  for (const [node] of [...load].sort(([, a], [, b]) => a - b)) {
    count(node, 1);
    try {
      const remote = await dialFrom(await session.host(node), "127.0.0.1", ports.balancer);
      return await pipeline(socket, remote, socket);
    } catch (error) {
      // Anything else is the client's own way of hanging up.
      if (!(error instanceof KeeladmError)) break;
      session.emit({ type: "warning", text: `${node.name}: ${error.message}` });
      session.connections.retry({ address: node.machine.address, ssh: node.machine.ssh });
      // Sends it to the back of the queue.
      count(node, 1);
      if (socket.destroyed) break;
    } finally {
      count(node, -1);
    }
  }
  socket.destroy();
}
