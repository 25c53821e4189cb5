import { connect as dial, isIP } from "node:net";
import type { Duplex } from "node:stream";
import type { ConnectionOptions } from "node:tls";
import { UsageError } from "../../errors.ts";
import { HttpClient, type Route } from "../http.ts";
import type { Access } from "./access.ts";

type Dialling = (host: string, port: number) => Promise<Duplex>;

const directly: Dialling = async (host, port) => dial({ host, port, noDelay: true });

export function httpClientFor(
  { server, tlsServerName, ca, insecure, credentials }: Access,
  dialling: Dialling = directly,
  { origin = "", headers }: Omit<Route, "dial"> = {},
): HttpClient {
  const secure = server.protocol === "https:";
  const host = server.hostname.replace(/^\[|\]$/g, "");
  const port = Number(server.port || (secure ? 443 : 80));
  const name = tlsServerName ?? host;
  const tls = async (): Promise<ConnectionOptions> => {
    const { cert, key } = await credentials();
    // `host` is what the certificate must hold. SNI cannot carry an address.
    return { ca, cert, key, host: name, servername: isIP(name) ? undefined : name, rejectUnauthorized: !insecure };
  };
  return new HttpClient(`the API server at ${server.host}`, () => dialling(host, port), secure ? tls : undefined, {
    pathPrefix: origin + server.pathname.replace(/\/+$/, ""),
    headers: async () => ({ host: server.host, ...headers, ...bearer((await credentials()).token?.trim()) }),
  });
}

function bearer(token: string | undefined): { authorization?: string } {
  if (!token) return {};
  if (/[^ -~]/.test(token)) throw new UsageError("the bearer token holds a line break or a character outside ASCII");
  return { authorization: `Bearer ${token}` };
}
