import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf } from "../../errors.ts";
import type { Metrics } from "./metrics.ts";
import { encodeVerdict, review, type Reviewer } from "./review.ts";

/** A review can hold two objects of 3 MiB. */
const mostBytes = 8 * 1024 * 1024;
const jsonType = /^application\/json\s*(;|$)/i;

export interface Handling {
  readonly reviewer: Reviewer;
  readonly metrics: Metrics;
  readonly isDraining: () => boolean;
  readonly log: (line: string) => void;
}

export function createHandler({ reviewer, metrics, isDraining, log }: Handling): RequestListener {
  const send = (response: ServerResponse, status: number, body: string | Buffer, type = "text/plain"): void => {
    // A client that is told to close cannot send its next request just as the server goes.
    if (isDraining()) response.setHeader("connection", "close");
    response.writeHead(status, { "content-type": type, "content-length": Buffer.byteLength(body) }).end(body);
  };
  const refuse = (response: ServerResponse, status: number, reason: string): void => {
    metrics.refusedRequests.inc({ code: status });
    send(response, status, `${reason}\n`);
  };
  const orFail = (response: ServerResponse, work: Promise<void>): void =>
    void work.catch((error: unknown) => {
      log(`cannot answer a request: ${messageOf(error)}`);
      refuse(response, 500, "the answer could not be made");
    });

  const answer = async (request: IncomingMessage, response: ServerResponse, body: Buffer): Promise<void> => {
    if (body.length === 0) return refuse(response, 400, "the body is empty");
    if (!jsonType.test(request.headers["content-type"] ?? ""))
      return refuse(response, 415, "the content type must be application/json");
    const start = performance.now();
    // Under load, all that have arrived are read, then reviewed, then answered. That keeps each step in the CPU's caches,
    // and wakes the client once.
    await nextTurn();
    const verdict = await review(body.toString(), reviewer);
    const encoded = encodeVerdict(verdict);
    await nextTurn();
    send(response, 200, encoded, "application/json");
    metrics.reviews.inc({ result: verdict.result });
    metrics.duration.observe((performance.now() - start) / 1000);
  };

  const mutate = (request: IncomingMessage, response: ServerResponse): void => {
    if (request.method !== "POST") return refuse(response.setHeader("allow", "POST"), 405, "use POST");
    readBody(request, (body) => {
      if (body) orFail(response, answer(request, response, body));
      else refuse(response.setHeader("connection", "close"), 413, "the body is over 8 MiB");
    });
  };

  return (request, response) => {
    const { registry } = metrics;
    switch (request.url?.split("?", 1)[0]) {
      case "/mutate":
        return mutate(request, response);
      case "/healthz":
      case "/livez":
        return send(response, 200, "ok\n");
      case "/readyz":
        return isDraining() ? send(response, 503, "draining\n") : send(response, 200, "ok\n");
      case "/metrics":
        return orFail(
          response,
          registry.metrics().then((text) => send(response, 200, text, registry.contentType)),
        );
      default:
        return refuse(response, 404, "reviews go to POST /mutate");
    }
  };
}

/** Gives `undefined` as soon as the body is known to be too large, and never calls back if the client leaves. */
function readBody(request: IncomingMessage, done: (body: Buffer | undefined) => void): void {
  if (Number(request.headers["content-length"]) > mostBytes) return done(undefined);
  const chunks: Buffer[] = [];
  let size = 0;
  const finish = (): void => done(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks));
  const take = (chunk: Buffer): void => {
    if ((size += chunk.length) <= mostBytes) return void chunks.push(chunk);
    request.off("data", take).off("end", finish);
    done(undefined);
  };
  request.on("data", take).on("end", finish);
}
