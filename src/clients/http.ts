import { once } from "node:events";
import { Agent, request, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { connect, type ConnectionOptions } from "node:tls";
import { KeeladmError, messageOf } from "../errors.ts";

export type Dial = () => Promise<Duplex>;

/** A way to one server through a proxy. */
export interface Route {
  readonly dial: Dial;
  /** What goes before each path, and the headers that go with it, if the proxy reads the requests. */
  readonly origin?: string;
  readonly headers?: Readonly<Record<string, string>>;
}

/** A function is asked for each new connection, for certificates that expire. */
export type Tls = ConnectionOptions | (() => Promise<ConnectionOptions>);

/** What every request to one server carries. */
export interface RequestDefaults {
  readonly pathPrefix: string;
  /** Asked for each request, for tokens that expire. */
  headers(): Promise<OutgoingHttpHeaders>;
}

export interface Request {
  readonly method?: string;
  readonly path: string;
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string | undefined;
  /** For the whole exchange. */
  readonly seconds?: number;
}

/** What a refusal says beyond its status. */
interface Refusal {
  readonly retryAfterSeconds?: number | undefined;
  /** The `reason` of each cause in a Kubernetes Status. */
  readonly causes?: readonly string[];
}

export class HttpError extends KeeladmError {
  override readonly name: string = "HttpError";
  /** `undefined` if no answer came. */
  readonly status: number | undefined;
  readonly retryAfterSeconds: number | undefined;
  readonly causes: readonly string[];

  constructor(message: string, status?: number, { retryAfterSeconds, causes = [] }: Refusal = {}) {
    super(message);
    this.status = status;
    this.retryAfterSeconds = retryAfterSeconds;
    this.causes = causes;
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): boolean =>
  error instanceof HttpError && statuses.includes(error.status ?? 0);

/** For a wait: a server that refuses or is away is something to wait for, and any other error is not. */
export function asObstacle(error: unknown): string {
  if (error instanceof HttpError) return error.message;
  throw error;
}

/** Each connection through a host takes one of its few SSH sessions. */
const maxSockets = 3;

class DialingAgent extends Agent {
  constructor(dial: Dial, tls: Tls | undefined) {
    // Keeping a connection takes a real socket, which a tunnel becomes only inside TLS.
    super({ keepAlive: tls !== undefined, maxSockets });
    const createConnection = (_options: unknown, done: (error: unknown, socket?: Duplex) => void): void => {
      (tls ? dialSecurely(dial, tls) : dial()).then((socket) => done(null, socket), done);
    };
    Object.assign(this, { createConnection });
  }
}

async function dialSecurely(dial: Dial, tls: Tls): Promise<Duplex> {
  const options = typeof tls === "function" ? await tls() : tls;
  const socket = await dial();
  try {
    return connect({ ...options, socket });
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** JSON over HTTP on connections that the caller makes: through SSH for the operator, and directly for the agent. */
export class HttpClient {
  readonly #agent: Agent;
  readonly #peer: string;
  readonly #defaults: RequestDefaults | undefined;

  /** `peer` names the server in errors. */
  constructor(peer: string, dial: Dial, tls?: Tls, defaults?: RequestDefaults) {
    this.#peer = peer;
    this.#defaults = defaults;
    this.#agent = new DialingAgent(dial, tls);
  }

  /** Returns the body of a successful response as it arrives. */
  async open({
    method = "GET",
    path,
    body,
    contentType = "application/json",
    accept,
    seconds = method === "GET" ? 10 : 20,
  }: Request): Promise<IncomingMessage> {
    // Before the clock starts, since a credential plugin may wait for a person.
    const { agent, path: target, headers: common } = await this.prepare(path);
    const signal = AbortSignal.timeout(seconds * 1000);
    const payload = body === undefined ? "" : JSON.stringify(body);
    const headers = {
      ...common,
      ...(accept && { accept }),
      "content-type": contentType,
      "content-length": Buffer.byteLength(payload),
    };
    const outgoing = request({ agent, method, path: target, headers, signal }).end(payload);
    const [response] = (await once(outgoing, "response", { signal }).catch((error: unknown) => {
      outgoing.on("error", () => {}).destroy();
      throw new HttpError(
        `${this.#peer} did not answer: ${signal.aborted ? `nothing came in ${seconds} s` : messageOf(error)}`,
      );
    })) as [IncomingMessage];
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    const { reason, causes } = refusalIn(await this.#read(response));
    throw new HttpError(`${this.#peer} answered ${status} to ${method} ${path.split("?")[0]}: ${reason}`, status, {
      retryAfterSeconds: secondsIn(response.headers["retry-after"]),
      causes,
    });
  }

  /** For a library that makes the request itself, as one for WebSockets does. */
  async prepare(path: string): Promise<{ agent: Agent; path: string; headers: OutgoingHttpHeaders }> {
    const headers = { ...(await this.#defaults?.headers()), "user-agent": "keeladm" };
    return { agent: this.#agent, path: `${this.#defaults?.pathPrefix ?? ""}${path}`, headers };
  }

  async text(options: Request): Promise<string> {
    return this.#read(await this.open(options));
  }

  async json<T>(options: Request): Promise<T> {
    return JSON.parse(await this.text(options)) as T;
  }

  close(): void {
    this.#agent.destroy();
  }

  async #read(response: IncomingMessage): Promise<string> {
    return text(response).catch((error: unknown) => {
      throw new HttpError(`${this.#peer} broke off its answer: ${messageOf(error)}`);
    });
  }
}

interface Status {
  readonly message?: string;
  readonly details?: { readonly causes?: readonly { readonly reason?: string; readonly message?: string }[] };
}

/** Kubernetes and etcd both put the cause in `message`. A health endpoint lists its checks, with `[-]` on failed ones. */
export function refusalIn(body: string): { reason: string; causes: string[] } {
  try {
    const status = JSON.parse(body) as Status;
    const causes = status.details?.causes ?? [];
    return {
      reason: [status, ...causes].map(({ message }) => message).join(" "),
      causes: causes.flatMap(({ reason }) => reason ?? []),
    };
  } catch {
    return { reason: (body.match(/^\[-\].*/gm)?.join("; ") ?? body).slice(0, 300), causes: [] };
  }
}

/** Kubernetes sends a number. A date, as from a proxy, would be by another clock than this one. */
const secondsIn = (retryAfter: string = ""): number | undefined =>
  /^\d+$/.test(retryAfter) ? Number(retryAfter) : undefined;

export async function using<T>(client: HttpClient, work: (client: HttpClient) => Promise<T>): Promise<T> {
  try {
    return await work(client);
  } finally {
    client.close();
  }
}

/** For a `catch`, where an object that is not there needs nothing done to it. */
export function unlessNotFound(error: unknown): undefined {
  if (!hasStatus(error, 404)) throw error;
}
