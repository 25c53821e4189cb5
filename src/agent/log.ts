export type Log = (message: string) => void;

/** A fault that lasts is logged once, and not at every retry. */
export function withoutRepeats(log: Log): Log {
  let last: string | undefined;
  return (message) => {
    if (message !== last) log((last = message));
  };
}
