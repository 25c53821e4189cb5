import { setTimeout as sleep } from "node:timers/promises";
import { HttpError, type Request } from "../http.ts";

/** All that the API client sends is safe to repeat. */
export interface RetryPolicy {
  /** How long a request is repeated while the server is absent or failing. */
  readonly seconds: number;
  /** How long it is repeated while the server throttles it, from the first 429. By default 30. */
  readonly throttledSeconds?: number;
  readonly signal: AbortSignal;
}

const pauseSeconds = 0.25;
/** Priority and fairness asks for up to 32 s, which would leave room for only one more try. */
const longestPauseSeconds = 8;

const isUnavailable = ({ status, message }: HttpError): boolean =>
  status === undefined || status > 500 || message.includes("etcdserver:");

/**
 * A disruption budget or a webhook refuses an eviction with 429 too, and may do so for hours. Throttling always says
 * when to come back, and names no budget.
 */
const isThrottled = ({ status, retryAfterSeconds, causes }: HttpError, { path }: Request): boolean =>
  status === 429 &&
  (!path.endsWith("/eviction") || (retryAfterSeconds !== undefined && !causes.includes("DisruptionBudget")));

const now = (): number => performance.now() / 1000;

/** Once a limit has passed, the last error is thrown. */
export async function retrying<T>(
  { seconds, throttledSeconds = 30, signal }: RetryPolicy,
  request: Request,
  send: (request: Request) => Promise<T>,
): Promise<T> {
  const deadline = now() + seconds;
  // It starts late, since a server that comes back after a long absence answers 429 while it fills its watch cache.
  let throttledDeadline: number | undefined;
  for (;;) {
    try {
      return await send(request);
    } catch (error) {
      if (!(error instanceof HttpError)) throw error;
      let pause = pauseSeconds;
      if (isThrottled(error, request)) {
        const left = (throttledDeadline ??= now() + throttledSeconds) - now();
        if (left <= 0) throw error;
        pause = Math.max(pause, Math.min(error.retryAfterSeconds ?? 1, longestPauseSeconds, left));
      } else if (!isUnavailable(error) || now() > deadline) throw error;
      await sleep(pause * 1000, undefined, { signal });
    }
  }
}
