import type { KubeClient } from "../clients/kube/client.ts";
import { withConnection, type ConnectOptions } from "../clients/kube/connect.ts";
import { UsageError } from "../errors.ts";
import { resultOf } from "../resources/exposure/routes/carry-out.ts";
import { checkExposure, checkWithdrawal } from "../resources/exposure/routes/check.ts";
import { deploy, waitUntilAccepted } from "../resources/exposure/routes/deploy.ts";
import { destroy, stepsToDestroy, waitUntilGone } from "../resources/exposure/routes/destroy.ts";
import type { ExposeEvent, ExposeResult, Exposure, Run, Withdrawal } from "../resources/exposure/routes/exposure.ts";

export interface ExposeOptions extends ConnectOptions {
  readonly onProgress?: ((event: ExposeEvent) => void) | undefined;
  /** How long a wait may last. Default: 60. */
  readonly timeoutSeconds?: number | undefined;
}

export interface UnexposeOptions extends ExposeOptions {
  /** Deletes nothing, and returns what would be. */
  readonly dryRun?: boolean | undefined;
}

/** The steps of `expose` and `unexpose`, one by one. Options given to a step go before the exposer's own. */
export interface Exposer {
  readonly deploy: (options?: ExposeOptions) => Promise<ExposeResult>;
  readonly wait: (options?: ExposeOptions) => Promise<void>;
  readonly destroy: (options?: ExposeOptions) => Promise<ExposeResult>;
  readonly waitForCleanup: (options?: ExposeOptions) => Promise<void>;
}

type Operation<Values, Result> = (client: KubeClient, values: Values, run: Run) => Promise<Result>;

/** Writes the objects, removes those that are no longer wanted, and waits until a route is accepted. */
export async function expose(exposure: Exposure, options: ExposeOptions = {}): Promise<ExposeResult> {
  return connected(followedBy(deploy, waitUntilAccepted), checkExposure(exposure), options);
}

/** Deletes what `expose` wrote for a Service, and waits until it is gone. */
export async function unexpose(withdrawal: Withdrawal, options: UnexposeOptions = {}): Promise<ExposeResult> {
  const planOnly: Operation<Withdrawal, ExposeResult> = (...args) => stepsToDestroy(...args).then(resultOf);
  return connected(
    options.dryRun ? planOnly : followedBy(destroy, waitUntilGone),
    checkWithdrawal(withdrawal),
    options,
  );
}

/** Each step calls `values` anew, so they may depend on what earlier steps of the caller's have made. */
export function exposer(values: () => Exposure | Promise<Exposure>, common: ExposeOptions = {}): Exposer {
  const step =
    <Values, Result>(operation: Operation<Values, Result>, check: (exposure: Exposure) => Values) =>
    async (options: ExposeOptions = {}): Promise<Result> =>
      connected(operation, check(await values()), { ...common, ...options });
  return {
    deploy: step(deploy, checkExposure),
    wait: step(waitUntilAccepted, checkExposure),
    destroy: step(destroy, checkWithdrawal),
    waitForCleanup: step(waitUntilGone, checkWithdrawal),
  };
}

function followedBy<Values, Result>(
  change: Operation<Values, Result>,
  wait: Operation<Values, void>,
): Operation<Values, Result> {
  return async (...args) => {
    const result = await change(...args);
    await wait(...args);
    return result;
  };
}

async function connected<Values, Result>(
  operation: Operation<Values, Result>,
  values: Values,
  options: ExposeOptions,
): Promise<Result> {
  const {
    signal = new AbortController().signal,
    onProgress: report = () => {},
    timeoutSeconds: seconds = 60,
  } = options;
  if (!(seconds >= 0)) throw new UsageError("timeoutSeconds must be a number, 0 or more");
  return withConnection(options, (client) => operation(client, values, { signal, report, seconds }));
}
