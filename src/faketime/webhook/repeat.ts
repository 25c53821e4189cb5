import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../errors.ts";

/** Does the work after each pause, until `signal`. A fault that lasts is reported once. */
export async function repeat(
  work: () => Promise<void>,
  seconds: number,
  signal: AbortSignal,
  onFault: (message: string) => void,
): Promise<void> {
  let fault: string | undefined;
  while (!signal.aborted) {
    try {
      await sleep(seconds * 1000, undefined, { signal });
      await work();
      fault = undefined;
    } catch (error) {
      if (!signal.aborted && messageOf(error) !== fault) onFault((fault = messageOf(error)));
    }
  }
}
