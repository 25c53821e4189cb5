import { once } from "node:events";
import { createServer, request } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect, createServer as createTcpServer } from "node:net";
import { onTestFinished } from "vitest";

const [user, password] = ["ops", "p@ss:w/rd%"];
/** As a URL has it. */
export const proxyLogin = `${user}:${encodeURIComponent(password)}`;

const isLoggedIn = ({ headers }) => headers["proxy-authorization"] === `Basic ${btoa(`${user}:${password}`)}`;

function join(client, port, answer) {
  const target = connect(Number(port), "127.0.0.1", () => client.write(answer));
  for (const socket of [client, target])
    socket.on("error", () => {}).on("close", () => [client, target].map((each) => each.destroy()));
  client.pipe(target).pipe(client);
}

function byHttp(server, asked) {
  server.on("connect", (asking, client) => {
    if (!isLoggedIn(asking)) return client.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    asked.push(asking.url);
    return join(client, asking.url.split(":").at(-1), "HTTP/1.1 200 OK\r\n\r\n");
  });
  return server.on("request", (asking, response) => {
    if (!isLoggedIn(asking)) return response.writeHead(407).end();
    const [{ host, port, pathname, search }, { method, headers }] = [new URL(asking.url), asking];
    asked.push(host);
    const forward = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    return asking.pipe(
      request({ host: "127.0.0.1", port, method, path: pathname + search, headers, agent: false }, forward),
    );
  });
}

/** RFC 1928, with the login of RFC 1929. */
const bySocks = (asked) =>
  createTcpServer(async (client) => {
    const next = async () => (await once(client, "data"))[0];
    await next();
    client.write(Buffer.from([5, 2]));
    const login = Buffer.from([1, user.length, ...Buffer.from(user), password.length, ...Buffer.from(password)]);
    if (!login.equals(await next())) return client.end(Buffer.from([1, 1]));
    client.write(Buffer.from([1, 0]));
    const wish = await next();
    const port = wish.readUInt16BE(wish.length - 2);
    asked.push(`${wish[3] === 3 ? wish.subarray(5, -2).toString() : "an address"}:${port}`);
    return join(client, port, Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
  });

/** A proxy that wants `proxyLogin`, and takes every host name for this machine's. `asked` fills with the targets. */
export async function startProxy(kind, tls) {
  const asked = [];
  const server =
    kind === "socks5" ? bySocks(asked) : byHttp(kind === "https" ? createSecureServer(tls) : createServer(), asked);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { host: `127.0.0.1:${server.address().port}`, asked };
}
