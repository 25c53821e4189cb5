import { messageOf } from "../errors.ts";
import { withoutRepeats, type Log } from "./log.ts";

/** Work that runs when it is asked for, and now and then besides. However often it is asked meanwhile, one round follows. */
export class Rounds {
  #isDue = true;
  #wake: (() => void) | undefined;

  readonly ask = (): void => {
    this.#isDue = true;
    this.#wake?.();
  };

  /** Until `signal` ends it. After each round it rests for as long as that took, and so leaves half of the time to others. */
  async run(work: () => Promise<void>, idleSeconds: number, signal: AbortSignal, log: Log): Promise<void> {
    const complain = withoutRepeats(log);
    signal.addEventListener("abort", this.ask);
    while (!signal.aborted) {
      this.#isDue = false;
      const started = performance.now();
      await work().catch((error: unknown) => signal.aborted || complain(messageOf(error)));
      await new Promise((resolve) => setTimeout(resolve, Math.min(performance.now() - started, 1000)));
      if (this.#isDue) continue;
      const timer = setTimeout(this.ask, idleSeconds * 1000);
      await new Promise<void>((resolve) => (this.#wake = resolve));
      clearTimeout(timer);
    }
    signal.removeEventListener("abort", this.ask);
  }
}
