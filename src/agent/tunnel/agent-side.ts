import { once } from "node:events";
import type { IncomingHttpHeaders, ServerHttp2Stream } from "node:http2";
import { connect as dial } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "node:tls";
import type { Credentials } from "../../clients/kube/client.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { tunnelNameOf, type Gateway } from "../../kubeadm/hosted/gateway.ts";
import { withoutRepeats, type Log } from "../log.ts";
import { greeting, keepAlive, splice, tunnelProtocol, windowBytes } from "./protocol.ts";

/** Each is asked anew for each connection. With no answer to either, none is opened. */
export interface TunnelSettings {
  gateway(): Gateway | undefined;
  credentials(): Promise<Credentials | undefined>;
}

interface Replica {
  readonly name: string;
  readonly count: number;
  /** Settles once it has left, or the connection is lost. */
  readonly gone: Promise<unknown>;
  close(): void;
}

const [dialMs, pauseMs] = [10_000, { first: 50, most: 2000 }];

/** The gateway chooses the replica, so this dials until it has reached each. Runs until `signal` ends it. */
export async function keepTunnels(settings: TunnelSettings, signal: AbortSignal, log: Log): Promise<void> {
  const [complain, open] = [withoutRepeats(log), new Map<string, Replica>()];
  let [wanted, pause] = [1, pauseMs.first];
  const closeAll = (): void => open.forEach((replica) => replica.close());
  signal.addEventListener("abort", closeAll);
  while (!signal.aborted) {
    if (open.size >= wanted) await Promise.race([...open.values()].map(({ gone }) => gone));
    const [gateway, credentials] = [settings.gateway(), await settings.credentials().catch(() => undefined)];
    const replica =
      gateway &&
      credentials &&
      (await openTunnel(gateway, credentials).catch((error: unknown) =>
        complain(`cannot open the tunnel: ${messageOf(error)}`),
      ));
    if (replica && !open.has(replica.name) && !signal.aborted) {
      open.set(replica.name, { ...replica, gone: replica.gone.then(() => open.delete(replica.name)) });
      [wanted, pause] = [replica.count, pauseMs.first];
      log(`the tunnel to ${replica.name} is open`);
    } else {
      replica?.close();
      // A node that is about to join is waited for by the first `kubectl logs`.
      pause = credentials ? Math.min(2 * pause, pauseMs.most) : 4 * pauseMs.first;
    }
    await sleep(pause * (0.5 + Math.random()), undefined, { signal }).catch(() => {});
  }
}

async function openTunnel(gateway: Gateway, credentials: Credentials): Promise<Replica> {
  // Loaded only now, since most nodes never need it.
  const { createServer } = await import("node:http2");
  const { host, port } = gateway;
  const socket = connect({
    ...credentials,
    host,
    port,
    servername: tunnelNameOf(gateway),
    ALPNProtocols: [tunnelProtocol],
  });
  const closed = new Promise((resolve) => socket.on("close", resolve).on("error", () => {}));
  const timer = setTimeout(() => socket.destroy(new KeeladmError("the gateway did not answer")), dialMs);
  try {
    await once(socket.setNoDelay(), "secureConnect");
    const server = createServer({ settings: { initialWindowSize: windowBytes }, maxSessionMemory: 64 });
    server.on("session", (session) => {
      session.setLocalWindowSize(4 * windowBytes);
      keepAlive(session);
    });
    const greetings = new EventTarget();
    const [greeted, left] = [once(greetings, "name"), once(greetings, "leave")];
    let replica = { name: "", count: 1 };
    server.on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
      stream.on("error", () => {});
      if (headers[":method"] === "CONNECT") return relay(stream, headers[":authority"] ?? "");
      const name = headers[greeting.name];
      if (typeof name === "string") replica = { name, count: Number(headers[greeting.count]) };
      greetings.dispatchEvent(new Event(name ? "name" : "leave"));
      stream.respond({ ":status": 204 }, { endStream: true });
    });
    // Node serves HTTP/2 on a TLS socket only if that was agreed on by its usual name.
    server.emit("connection", Object.assign(socket, { alpnProtocol: "h2" }));
    await Promise.race([greeted, closed]);
    if (!replica.name) throw new KeeladmError("the control plane has refused this node");
    return { ...replica, gone: Promise.race([left, closed]), close: () => socket.destroy() };
  } catch (error) {
    socket.destroy();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

function relay(stream: ServerHttp2Stream, authority: string): void {
  const [, host = "", port = ""] = /^\[?(.*?)\]?:(\d{1,5})$/.exec(authority) ?? [];
  const refuse = (error: unknown): void => {
    if (!stream.destroyed)
      stream.respond({ ":status": 502, "keeladm-cause": encodeURI(messageOf(error)) }, { endStream: true });
  };
  if (!host || Number(port) > 65_535) return refuse(`${authority} is no address`);
  const socket = dial({ host, port: Number(port), noDelay: true, allowHalfOpen: true, timeout: dialMs });
  socket.on("timeout", () => socket.destroy(new KeeladmError(`${authority} does not answer`))).once("error", refuse);
  socket.once("connect", () => {
    socket.setTimeout(0).off("error", refuse);
    if (stream.destroyed) return void socket.destroy();
    stream.respond({ ":status": 200 });
    splice(stream, socket);
  });
}
