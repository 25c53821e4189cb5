// The way back from a hosted API server to its nodes. A node's agent dials the gateway, and then serves HTTP/2 on that
// connection. The tunnel beside the API server is its client, and sends a CONNECT for each connection that it needs.
import type { Http2Session } from "node:http2";
import type { Duplex } from "node:stream";

/** By ALPN. A connection without it is from a node's balancer, and is for the API server. */
export const tunnelProtocol = "keeladm-tunnel/1";

/** The tunnel's first request says which replica it is, of how many. It says so again as it leaves, with no name. */
export const greeting = { path: "/replica", name: "keeladm-replica", count: "keeladm-replicas" } as const;

/** The default of 64 KiB would hold `kubectl cp` to that much for each round trip. */
export const windowBytes = 1024 * 1024;

const pingMs = 10_000;

/** Ends a session whose other side has died without a word. The pings also keep a gateway from taking it for idle. */
export function keepAlive(session: Http2Session): void {
  let isAwaited = false;
  const timer = setInterval(() => {
    if (isAwaited || session.destroyed) return session.destroy();
    isAwaited = true;
    session.ping((error) => (isAwaited = error !== null));
  }, pingMs);
  session.on("close", () => clearInterval(timer));
  // Its end is all that either side needs to know.
  session.on("error", () => {});
}

/** Joins two connections. Each side's end is passed on, and a failure of either ends both. */
export function splice(a: Duplex, b: Duplex): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    from.on("error", () => to.destroy());
    from.on("close", () => (from.readableEnded ? to.end(() => to.destroy()) : to.destroy()));
    from.pipe(to);
  }
}
