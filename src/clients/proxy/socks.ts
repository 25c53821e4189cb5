// Loaded only for a SOCKS proxy, so that no other command waits for its library.
import type { Socket } from "node:net";
import { unescape } from "node:querystring";
import { SocksClient } from "socks";
import { hostOf, portOf } from "../url.ts";

/** The proxy looks the name up. */
export async function tunnelBySocks(socket: Socket, proxy: URL, target: URL): Promise<void> {
  const login = { userId: unescape(proxy.username), password: unescape(proxy.password) };
  await SocksClient.createConnection({
    command: "connect",
    existing_socket: socket,
    proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), ...login },
    destination: { host: hostOf(target), port: portOf(target) },
  });
}
