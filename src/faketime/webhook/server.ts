import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expiryOf } from "../../clients/kube/certificates.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { createHandler } from "./handler.ts";
import { Metrics } from "./metrics.ts";
import type { AdmissionPlugin } from "./plugin.ts";
import { repeat } from "./repeat.ts";

/** PEM texts. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface ServerSettings {
  readonly plugins: readonly AdmissionPlugin[];
  readonly port: number;
  readonly address?: string | undefined;
  /** Called at the start, and again every `reloadSeconds`. A later failure leaves the last pair in use. */
  readonly keyPair: () => Promise<KeyPair>;
  readonly reloadSeconds: number;
  /** How long a client may take over its handshake or a request. */
  readonly clientSeconds?: number;
  /** How long `close` serves on, for those who have not yet heard that this server is leaving. */
  readonly lingerSeconds?: number;
  readonly log: (line: string) => void;
}

export interface AdmissionServer {
  readonly port: number;
  /** Stops listening, and settles when the reviews under way have been answered. */
  close(): Promise<void>;
}

/** Under the 10 s that an API server waits by default, so that a plugin's own `onFailure` decides. */
const pluginSeconds = 8;
/** Over the 90 s for which an API server keeps an idle connection. If this end closed first, a call could meet EOF. */
const idleSeconds = 120;

export async function startServer(settings: ServerSettings): Promise<AdmissionServer> {
  const { plugins, port, address, clientSeconds = 10, lingerSeconds = 0, log } = settings;
  const metrics = new Metrics();
  const closing = new AbortController();
  const onFailure = (plugin: string, namespace: string, message: string): void => {
    metrics.pluginFailures.inc({ plugin });
    log(`a pod in ${JSON.stringify(namespace)}: ${message}`);
  };
  const reviewer = { plugins, seconds: pluginSeconds, onFailure };
  const server = createServer(
    {
      handshakeTimeout: clientSeconds * 1000,
      headersTimeout: clientSeconds * 1000,
      requestTimeout: clientSeconds * 1000,
      connectionsCheckingInterval: 500,
      keepAliveTimeout: idleSeconds * 1000,
    },
    createHandler({ reviewer, metrics, log, isDraining: () => closing.signal.aborted }),
  );
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));

  let inUse: KeyPair | undefined;
  const loadKeyPair = async (): Promise<void> => {
    const { cert, key } = await settings.keyPair();
    if (cert === inUse?.cert && key === inUse.key) return;
    server.setSecureContext({ cert, key });
    metrics.certificateExpiry.set(expiryOf(cert) / 1000);
    if (inUse) log("now serving a new certificate");
    inUse = { cert, key };
  };
  await loadKeyPair();
  await once(server.listen(port, address), "listening").catch((cause: unknown) => {
    throw new KeeladmError(`cannot listen on port ${port}: ${messageOf(cause)}`, { cause });
  });
  void repeat(loadKeyPair, settings.reloadSeconds, closing.signal, (why) => log(`keeping the old certificate: ${why}`));

  const drain = async (): Promise<void> => {
    closing.abort();
    await sleep(lingerSeconds * 1000);
    // Node stops timing slow clients once it is closing.
    const cutOff = setTimeout(() => sockets.forEach((socket) => socket.destroy()), clientSeconds * 1000);
    await once(server.close(), "close");
    clearTimeout(cutOff);
  };
  let drained: Promise<void> | undefined;
  return { port: (server.address() as AddressInfo).port, close: () => (drained ??= drain()) };
}
