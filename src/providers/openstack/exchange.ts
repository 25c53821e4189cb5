import { once } from "node:events";
import { request as plainRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { request as secureRequest } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import type { Route } from "../../clients/http.ts";
import { proxyFromEnvironment } from "../../clients/proxy/choose.ts";
import { routeThrough } from "../../clients/proxy/route.ts";
import { hasCode, KeeladmError, messageOf } from "../../errors.ts";
import { verifiesTls, type CloudSettings } from "./clouds.ts";

export interface Call {
  readonly method: "GET" | "POST" | "PUT" | "DELETE";
  readonly url: URL;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: object | undefined;
  /** Whether doing it twice is the same as once. By default all but a POST is. */
  readonly repeatable?: boolean;
}

export interface Answer {
  readonly headers: IncomingHttpHeaders;
  readonly body: unknown;
}

export class CloudError extends KeeladmError {
  override readonly name: string = "CloudError";
  /** `undefined` if no answer came. */
  status: number | undefined;
  /** Neutron's name for the error. */
  type: string | undefined;
  /** Set if another try can help: how long to wait first. */
  retryAfterSeconds: number | undefined;
}

export const isCloudError = (error: unknown, status: number, type?: string): boolean =>
  error instanceof CloudError && error.status === status && (type === undefined || error.type === type);

const [answerSeconds, longestWaitSeconds, retries] = [60, 60, 4];

/** One call to an OpenStack API. Its errors hold none of the cloud's secrets, and none of what was sent. */
export function exchange(cloud: CloudSettings, call: Call, signal: AbortSignal): Promise<Answer> {
  return pRetry(() => tryOnce(cloud, call, signal), {
    retries,
    minTimeout: 250,
    signal,
    async shouldRetry({ error }) {
      if (!(error instanceof CloudError) || error.retryAfterSeconds === undefined) return false;
      await sleep(Math.min(error.retryAfterSeconds, longestWaitSeconds) * 1000, undefined, { signal });
      return true;
    },
  });
}

/** Each call has a connection of its own. */
async function optionsOn({ dial, origin = "", headers }: Route, url: URL, own: object): Promise<object> {
  const socket = await dial();
  if (url.protocol === "https:") return { socket, agent: false };
  const path = `${origin}${url.pathname}${url.search}`;
  return { createConnection: () => socket, path, headers: { ...own, ...headers, host: url.host } };
}

async function tryOnce(cloud: CloudSettings, call: Call, outer: AbortSignal): Promise<Answer> {
  const { values, env = {} } = cloud;
  const { method, url, body, repeatable = method !== "POST" } = call;
  const what = `${method} ${url.origin}${url.pathname}`;
  const signal = AbortSignal.any([outer, AbortSignal.timeout(answerSeconds * 1000)]);
  const options = {
    method,
    signal,
    headers: {
      accept: "application/json",
      "user-agent": "keeladm",
      ...(body && { "content-type": "application/json" }),
      ...call.headers,
    },
    ca: values.cacert,
    cert: values.cert,
    key: values.key ?? values.cert,
    rejectUnauthorized: verifiesTls(cloud),
  };
  const proxy = proxyFromEnvironment(url, env);
  const route = proxy && routeThrough(proxy, url, { ca: options.ca, insecure: !options.rejectUnauthorized }, signal);
  let response: IncomingMessage, content: string;
  try {
    const way = route && (await optionsOn(route, url, options.headers));
    const outgoing = (url.protocol === "https:" ? secureRequest : plainRequest)(url, { ...options, ...way }).on(
      "error",
      () => {},
    );
    [response] = (await once(outgoing.end(body && JSON.stringify(body)), "response")) as [IncomingMessage];
    content = await text(response);
  } catch (cause) {
    outer.throwIfAborted();
    const isBroken = ["ECONNRESET", "EPIPE", "ETIMEDOUT", "EAI_AGAIN", "ABORT_ERR"].some((code) =>
      hasCode(cause, code),
    );
    const error = new CloudError(
      `OpenStack did not answer ${what}: ${signal.aborted ? `nothing came in ${answerSeconds} s` : messageOf(cause)}`,
    );
    throw Object.assign(error, {
      retryAfterSeconds: hasCode(cause, "ECONNREFUSED") || (repeatable && isBroken) ? 0 : undefined,
    });
  }
  outer.throwIfAborted();
  const { statusCode: status = 0, statusMessage, headers } = response;
  const parsed: unknown = await new Response(content).json().catch(() => undefined);
  if (status < 300 && (parsed !== undefined || method !== "GET")) return { headers, body: parsed };

  const { message = status < 300 ? "it is not JSON" : statusMessage, type } = faultIn(parsed);
  const secrets = [values.password, values.application_credential_secret, values.token, call.headers?.["x-auth-token"]];
  const error = new CloudError(
    `OpenStack answered ${status} to ${what}: ${withoutSecrets([type ?? [], message].flat().join(": "), secrets)}`,
  );
  const mayPass = status === 429 || (repeatable && [502, 503, 504].includes(status));
  throw Object.assign(error, {
    status,
    type,
    retryAfterSeconds: mayPass ? Number(headers["retry-after"]) || 0 : undefined,
  });
}

/** Each service has its own name for the one key of an error, but for Octavia, whose errors are flat. */
function faultIn(body: unknown): { message?: string; type?: string } {
  const { faultstring } = (body ?? {}) as { faultstring?: string };
  return faultstring === undefined ? (Object.values(body ?? {})[0] ?? {}) : { message: faultstring };
}

/** Nova's schema errors quote the whole request, and so the user data, which is in base64. */
export function withoutSecrets(message: string, secrets: readonly (string | undefined)[] = []): string {
  const plain = secrets.reduce<string>(
    (rest, secret) => (secret ? rest.replaceAll(secret, "[removed]") : rest),
    message,
  );
  return plain
    .replace(/[A-Za-z0-9+/=]{64,}/g, "[removed]")
    .replace(/[\p{Cc}\s]+/gu, " ")
    .slice(0, 500);
}
