import type { OutgoingHttpHeaders } from "node:http";
import { connect as dial, isIP } from "node:net";
import type { Duplex } from "node:stream";
import type { ConnectionOptions } from "node:tls";
import { UsageError } from "../../errors.ts";
import { HttpClient, type Route } from "../http.ts";
import { hostOf, portOf } from "../url.ts";
import type { Access } from "./access.ts";

type Dialling = (host: string, port: number) => Promise<Duplex>;

const directly: Dialling = async (host, port) => dial({ host, port, noDelay: true });

export function httpClientFor(
  { server, tlsServerName, ca, insecure, credentials, actsAs }: Access,
  dialling: Dialling = directly,
  { origin = "", headers }: Omit<Route, "dial"> = {},
): HttpClient {
  const [secure, host, port] = [server.protocol === "https:", hostOf(server), portOf(server)];
  const name = tlsServerName ?? host;
  const tls = async (): Promise<ConnectionOptions> => {
    const { cert, key } = await credentials();
    // `host` is what the certificate must hold. SNI cannot carry an address.
    return { ca, cert, key, host: name, servername: isIP(name) ? undefined : name, rejectUnauthorized: !insecure };
  };
  return new HttpClient(`the API server at ${server.host}`, () => dialling(host, port), secure ? tls : undefined, {
    pathPrefix: origin + server.pathname.replace(/\/+$/, ""),
    headers: async () => ({
      host: server.host,
      ...headers,
      ...impersonating(actsAs),
      ...bearer((await credentials()).token?.trim()),
    }),
  });
}

/** Node sends each character of a header as one byte, and the API server reads them as UTF-8. */
function impersonating(actsAs: Access["actsAs"]): OutgoingHttpHeaders {
  const asBytes = (name: string): string => Buffer.from(name).toString("latin1");
  return actsAs ? { "impersonate-user": asBytes(actsAs.user), "impersonate-group": actsAs.groups.map(asBytes) } : {};
}

function bearer(token: string | undefined): { authorization?: string } {
  if (!token) return {};
  if (/[^ -~]/.test(token)) throw new UsageError("the bearer token holds a line break or a character outside ASCII");
  return { authorization: `Bearer ${token}` };
}
