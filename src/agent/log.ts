export type Log = (message: string) => void;

const reminderMs = 3_600_000;

/** A fault that lasts, or comes back, is logged once an hour, and not at every retry. */
export function withoutRepeats(log: Log): Log {
  let last = { message: "", at: 0 };
  return (message) => {
    if (message === last.message && performance.now() < last.at + reminderMs) return;
    last = { message, at: performance.now() };
    log(message);
  };
}
