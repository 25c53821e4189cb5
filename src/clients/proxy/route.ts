import { once } from "node:events";
import { request, type IncomingMessage } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { unescape } from "node:querystring";
import { connect as connectSecurely, rootCertificates } from "node:tls";
import { KeeladmError, messageOf } from "../../errors.ts";
import type { Route } from "../http.ts";
import { hostOf, portOf } from "../url.ts";

/** How the server is trusted. As with kubectl, that holds for an https proxy too. */
export interface Trust {
  readonly ca: string | undefined;
  readonly insecure: boolean;
}

function loginHeader({ username, password }: URL): Record<string, string> {
  const login = Buffer.from(`${unescape(username)}:${unescape(password)}`).toString("base64");
  return username || password ? { "proxy-authorization": `Basic ${login}` } : {};
}

async function reach(proxy: URL, { ca, insecure }: Trust, signal: AbortSignal): Promise<Socket> {
  const [host, port] = [hostOf(proxy), portOf(proxy)];
  signal.throwIfAborted();
  // A reset that comes while nobody listens must not end the process.
  const socket = connect({ host, port, noDelay: true }).on("error", () => {});
  // A socket's own `signal` would keep a listener for each one that has closed.
  const leave = (): void => void socket.destroy(new Error("it was given up"));
  signal.addEventListener("abort", leave);
  socket.once("close", () => signal.removeEventListener("abort", leave));
  await once(socket, "connect");
  if (proxy.protocol !== "https:") return socket;
  const secure = connectSecurely({
    socket,
    host,
    servername: isIP(host) ? undefined : host,
    ca: ca && [ca, ...rootCertificates],
    rejectUnauthorized: !insecure,
  }).on("error", () => {});
  await once(secure, "secureConnect");
  return secure;
}

async function tunnelByHttp(socket: Socket, proxy: URL, target: URL): Promise<void> {
  const path = `${target.hostname}:${portOf(target)}`;
  const headers = { host: path, connection: "keep-alive", ...loginHeader(proxy) };
  const asking = request({ createConnection: () => socket, method: "CONNECT", path, headers }).end();
  const [{ statusCode = 0 }] = (await once(asking, "connect")) as [IncomingMessage];
  if (statusCode < 300) return;
  throw new KeeladmError(
    statusCode === 407 ? "it answers 407, for a missing or wrong login" : `it answers ${statusCode}`,
  );
}

/** The way to `target` through `proxy`. Its connections end when `signal` aborts, and its errors hold no login. */
export function routeThrough(proxy: URL, target: URL, trust: Trust, signal: AbortSignal): Route {
  const isSocks = proxy.protocol.startsWith("socks");
  // Proxies commonly tunnel only to the ports of TLS, and take plain HTTP as a request for the whole URL.
  const forwards = !isSocks && target.protocol === "http:";
  async function dial(): Promise<Socket> {
    let socket: Socket | undefined;
    try {
      socket = await reach(proxy, trust, signal);
      if (isSocks) await (await import("./socks.ts")).tunnelBySocks(socket, proxy, target);
      else if (!forwards) await tunnelByHttp(socket, proxy, target);
      return socket;
    } catch (error) {
      socket?.destroy();
      // Not as a cause, since one from SOCKS holds the password.
      const failure = new KeeladmError(`cannot get through the proxy ${proxy.host}: ${messageOf(error)}`);
      throw Object.assign(failure, { code: (error as NodeJS.ErrnoException).code });
    }
  }
  return forwards ? { dial, origin: target.origin, headers: loginHeader(proxy) } : { dial };
}
