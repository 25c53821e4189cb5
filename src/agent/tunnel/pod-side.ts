import { once } from "node:events";
import { createServer as createProxy, type Server as Proxy } from "node:http";
import { connect, type ClientHttp2Session, type ClientHttp2Stream, type IncomingHttpHeaders } from "node:http2";
import { connect as dial } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { createServer, type Server, type TLSSocket } from "node:tls";
import type { Credentials } from "../../clients/kube/client.ts";
import type { NodeSummary } from "../../clients/kube/objects.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { contains, isPlainAddress } from "../../spec/cidr.ts";
import type { Log } from "../log.ts";
import { greeting, keepAlive, splice, tunnelProtocol, windowBytes } from "./protocol.ts";

export type TunnelNode = Pick<NodeSummary, "name" | "addresses" | "podCIDRs"> & { readonly isReady: boolean };

export interface PodSettings {
  readonly replica: string;
  readonly replicas: number;
  /** Of the API server in this pod. */
  readonly apiPort: number;
  /** The cluster's Nodes, once they have been read. A certificate outlives its Node, and is worth nothing then. */
  nodes(): readonly TunnelNode[] | undefined;
}

/** A new replica gets requests as soon as it is ready, which is also when the agents can first reach it. */
const patienceMs = 10_000;
const askedAgents = 3;

/** The nodes through which `host` is dialled, the best first: its own, and then any. Some nodes have no agent. */
export function routesTo(host: string, nodes: readonly TunnelNode[]): string[] {
  const isOwn = ({ addresses, podCIDRs }: TunnelNode): boolean =>
    isPlainAddress(host) && (addresses.includes(host) || podCIDRs.some((range) => contains(range, host)));
  return nodes
    .map((node) => ({ name: node.name, rank: (isOwn(node) ? 0 : 2) + (node.isReady ? 0 : 4) + Math.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ name }) => name);
}

/** The tunnel's end beside one API server. */
export class Tunnel {
  /** For the gateway. */
  readonly entrance: Server;
  /** For the API server's egress selector. */
  readonly egress: Proxy;
  readonly #settings: PodSettings;
  readonly #log: Log;
  readonly #agents = new Map<string, ClientHttp2Session>();
  #isLeaving = false;

  constructor(settings: PodSettings, credentials: Credentials, log: Log) {
    this.#settings = settings;
    this.#log = log;
    // A balancer has no certificate. It gets only what anyone can have of the API server, by that one's own name.
    const options = { requestCert: true, rejectUnauthorized: false, handshakeTimeout: 10_000, noDelay: true };
    this.entrance = createServer({ ...credentials, ...options, ALPNProtocols: [tunnelProtocol] }, (socket) => {
      if (socket.alpnProtocol === tunnelProtocol) this.#admit(socket);
      else splice(socket, dial({ host: "127.0.0.1", port: settings.apiPort, noDelay: true }));
    });
    this.egress = createProxy().on("connect", ({ url = "" }, socket) => {
      socket.on("error", () => {});
      this.#open(url).then(
        (stream) => {
          if (socket.destroyed) return stream.destroy();
          socket.write("HTTP/1.1 200 OK\r\n\r\n");
          return splice(socket, stream);
        },
        // The API server shows the status line in its own error.
        (error: unknown) =>
          socket.end(
            `HTTP/1.1 502 ${messageOf(error)
              .replace(/[^ -~]/g, " ")
              .slice(0, 300)}\r\n\r\n`,
          ),
      );
    });
  }

  /** Has the agents look for another replica. Their connections to this one stay, since its API server serves on for a while. */
  leave(): void {
    this.#isLeaving = true;
    for (const session of this.#agents.values()) greet(session, {});
  }

  #admit(socket: TLSSocket): void {
    const { CN = "", O } = socket.authorized ? socket.getPeerCertificate().subject : {};
    const [, node] = /^system:node:(.+)$/.exec(String(CN)) ?? [];
    if (this.#isLeaving || node === undefined || ![O].flat().includes("system:nodes")) return void socket.destroy();
    const session = connect("https://node", {
      createConnection: () => Object.assign(socket, { alpnProtocol: "h2", secureConnecting: false }),
      settings: { initialWindowSize: windowBytes, enablePush: false },
      maxSessionMemory: 64,
    });
    keepAlive(session);
    session.once("connect", () => session.destroyed || session.setLocalWindowSize(4 * windowBytes));
    greet(session, { [greeting.name]: this.#settings.replica, [greeting.count]: `${this.#settings.replicas}` });
    // An agent that looks for other replicas comes here again, and hangs up. One that has restarted leaves a dead session.
    const take = (): void => {
      if (session.destroyed) return;
      this.#agents.get(node)?.destroy();
      this.#agents.set(node, session);
      session.once("close", () => this.#agents.get(node) === session && this.#agents.delete(node));
      this.#log(`the tunnel to ${node} is open`);
    };
    if (this.#agents.has(node)) setTimeout(take, 2000).unref();
    else take();
  }

  async #open(authority: string): Promise<ClientHttp2Stream> {
    const host = authority.replace(/^\[|\]?:\d+$/g, "");
    for (const started = performance.now(); performance.now() - started < patienceMs; await sleep(100)) {
      const nodes = this.#settings.nodes();
      if (nodes?.length === 0) throw new KeeladmError("the cluster has no node");
      const sessions = routesTo(host, nodes ?? []).flatMap((name) => this.#agents.get(name) ?? []);
      let failure: unknown;
      for (const session of sessions.slice(0, askedAgents)) {
        const stream = await connectThrough(session, authority).catch((error: unknown) => void (failure ??= error));
        if (stream) return stream;
      }
      if (failure) throw failure;
    }
    throw new KeeladmError("no node's agent has opened a tunnel");
  }
}

function greet(session: ClientHttp2Session, headers: Readonly<Record<string, string>>): void {
  if (!session.destroyed)
    session
      .request({ ":path": greeting.path, ...headers })
      .on("error", () => {})
      .resume();
}

async function connectThrough(session: ClientHttp2Session, authority: string): Promise<ClientHttp2Stream> {
  const stream = session.request({ ":method": "CONNECT", ":authority": authority }).on("error", () => {});
  const lost = new AbortController();
  stream.once("close", () => lost.abort());
  const [headers] = (await once(stream, "response", { signal: lost.signal })) as [IncomingHttpHeaders];
  if (Number(headers[":status"]) === 200) return stream;
  stream.destroy();
  throw new KeeladmError(decodeURI(String(headers["keeladm-cause"])));
}
