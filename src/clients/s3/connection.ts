import { createHash } from "node:crypto";
import { once } from "node:events";
import { request, type IncomingMessage } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { stringify } from "node:querystring";
import { text } from "node:stream/consumers";
import { connect as connectSecurely } from "node:tls";
import type { XmlElement } from "@rgrove/parse-xml";
import aws4 from "aws4";
import pRetry from "p-retry";
import { KeeladmError, messageOf } from "../../errors.ts";
import { removed } from "../../redact.ts";
import type { Route } from "../http.ts";
import { routeThrough } from "../proxy/route.ts";
import { hostOf, portOf } from "../url.ts";
import { textOf, xmlIn } from "./xml.ts";

/** All that it takes to reach one bucket. */
export interface BucketAccess {
  readonly endpoint: string;
  readonly bucket: string;
  readonly region: string;
  readonly accessKey: string;
  readonly secretKey: string;
  /** In PEM, in place of the public CAs. */
  readonly ca?: string | undefined;
  /** It may hold a login. */
  readonly proxy?: string | undefined;
}

export interface S3Request {
  /** Finishes the sentence "cannot …". */
  readonly what: string;
  readonly method?: string;
  readonly key?: string;
  readonly query?: Readonly<Record<string, string>>;
  readonly body?: string | Buffer;
  /** How long nothing may be sent or received. */
  readonly idleSeconds?: number;
}

export class S3Error extends KeeladmError {
  override readonly name: string = "S3Error";
  /** S3's own name for it, such as `NoSuchKey`. */
  readonly code: string;
  readonly mayPass: boolean;

  constructor(message: string, code: string, mayPass: boolean) {
    super(message);
    [this.code, this.mayPass] = [code, mayPass];
  }
}

/** The `Date` header has whole seconds, and takes time to arrive. */
const clockNoiseMs = 3000;

/** Signed requests to one bucket, which is named in the path. */
export class S3Connection {
  /** How far the store's clock is ahead of this machine's, as of its last answer. */
  clockOffset = 0;
  readonly #access: BucketAccess;
  readonly #url: URL;
  readonly #signal: AbortSignal;
  readonly #route: Route;

  constructor(access: BucketAccess, signal: AbortSignal) {
    const url = new URL(access.endpoint);
    [this.#access, this.#url, this.#signal] = [access, url, signal];
    this.#route = access.proxy
      ? routeThrough(new URL(access.proxy), url, { ca: access.ca, insecure: false }, signal)
      : { dial: async () => connect({ host: hostOf(url), port: portOf(url) }) };
  }

  /** Returns the body of a successful response as it arrives. */
  open(call: S3Request): Promise<IncomingMessage> {
    return this.#retrying(() => this.#send(call));
  }

  /** For an answer whose root element is `root`. S3 may begin one as a success, and end it with an error. */
  xml(call: S3Request, root: string): Promise<XmlElement> {
    return this.#retrying(async () => {
      const answer = await this.#read(call, await this.#send(call));
      if (answer?.name === root) return answer;
      throw answer?.name === "Error"
        ? this.#refusal(call, 200, answer, true)
        : this.#failure(call, "its answer is not S3's; check the endpoint", "", false);
    });
  }

  #retrying<T>(work: () => Promise<T>): Promise<T> {
    const shouldRetry = ({ error }: { error: Error }): boolean => error instanceof S3Error && error.mayPass;
    return pRetry(work, { retries: 2, minTimeout: 500, factor: 4, shouldRetry, signal: this.#signal });
  }

  async #send(call: S3Request): Promise<IncomingMessage> {
    const signedOffset = this.clockOffset;
    const response = await this.#exchange(call).catch((error: unknown) => {
      this.#signal.throwIfAborted();
      throw this.#failure(call, messageOf(error));
    });
    const offset = Date.parse(response.headers.date ?? "") - Date.now();
    if (Number.isFinite(offset)) this.clockOffset = Math.abs(offset) > clockNoiseMs ? offset : 0;
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    // A signature holds the time, and is refused if that is far from the store's.
    const wasClockWrong = Math.abs(this.clockOffset - signedOffset) > 60_000;
    const mayPass = status >= 500 || status === 429 || wasClockWrong;
    throw this.#refusal(call, status, await this.#read(call, response), mayPass);
  }

  async #exchange({ method = "GET", key, query, body = "", idleSeconds = 30 }: S3Request): Promise<IncomingMessage> {
    const { bucket, region, accessKey: accessKeyId, secretKey: secretAccessKey } = this.#access;
    const steps = [bucket, ...(key?.split("/") ?? [])].map(encodeURIComponent);
    const signed = aws4.sign(
      {
        service: "s3",
        region,
        method,
        host: this.#url.host,
        path: `${this.#url.pathname.replace(/\/$/, "")}/${steps.join("/")}${query ? `?${stringify(query)}` : ""}`,
        body,
        headers: {
          "X-Amz-Date": new Date(Date.now() + this.clockOffset).toISOString().replace(/[-:]|\.\d+/g, ""),
          ...(method !== "GET" && { "Content-Length": Buffer.byteLength(body) }),
          // A bucket with Object Lock takes nothing without the MD5.
          ...(body.length > 0 && {
            "Content-Type": "application/octet-stream",
            "Content-MD5": createHash("md5").update(body).digest("base64"),
          }),
        },
      },
      { accessKeyId, secretAccessKey },
    );
    const socket = await this.#dial();
    const outgoing = request({
      createConnection: () => socket,
      method,
      path: `${this.#route.origin ?? ""}${signed.path}`,
      headers: { ...signed.headers, ...this.#route.headers, "user-agent": "keeladm" },
      signal: this.#signal,
    });
    socket.setTimeout(idleSeconds * 1000, () => socket.destroy(new Error(`nothing came in ${idleSeconds} s`)));
    // Once the response has begun, it is the one to report a failure.
    outgoing.on("error", () => {}).end(body);
    return ((await once(outgoing, "response")) as [IncomingMessage])[0];
  }

  async #dial(): Promise<Socket> {
    const socket = (await this.#route.dial()) as Socket;
    if (this.#url.protocol !== "https:") return socket;
    const host = hostOf(this.#url);
    return connectSecurely({ socket, host, servername: isIP(host) ? undefined : host, ca: this.#access.ca });
  }

  async #read(call: S3Request, response: IncomingMessage): Promise<XmlElement | undefined> {
    const body = await text(response).catch((error: unknown) => {
      throw this.#failure(call, `it broke off its answer: ${messageOf(error)}`);
    });
    return xmlIn(body);
  }

  #refusal(call: S3Request, status: number, answer: XmlElement | undefined, mayPass: boolean): S3Error {
    const [code = "", message] = answer ? [textOf(answer, "Code"), textOf(answer, "Message")] : [];
    const reason = `it answers ${[status, code].join(" ").trim()}${message ? `: ${message}` : ""}`;
    return this.#failure(call, reason, code, mayPass);
  }

  /** Some stores quote the key that they refuse. */
  #failure({ what }: S3Request, reason: string, code = "", mayPass = true): S3Error {
    const { bucket, accessKey, secretKey } = this.#access;
    const shown = reason.replaceAll(secretKey, removed).replaceAll(accessKey, removed).slice(0, 400);
    return new S3Error(`cannot ${what} in the bucket ${bucket} at ${this.#url.host}: ${shown}`, code, mayPass);
  }
}
