import { KeeladmError, UsageError } from "../errors.ts";
import { decodeRecord, encodeRecordOnOneLine } from "../stored.ts";
import type { TimeValue } from "./time-value.ts";

/**
 * It showed `fakeMs` at the real time `realMs`. So every process that holds it agrees, whenever that started.
 * native/clock.h reads it, and takes only whole numbers.
 */
export interface Clock {
  readonly realMs: number;
  readonly fakeMs: number;
  readonly rateMillionths: number;
}

const million = 1_000_000;
export const realClock: Clock = { realMs: 0, fakeMs: 0, rateMillionths: million };

// The preload library tells a deadline on the wall clock from one since boot by its size, and counts nanoseconds in 63 bits.
const earliest = Date.UTC(1980, 0);
const latest = Date.UTC(2262, 0);

function clockAt(now: number, fakeMs: number, rateMillionths: number): Clock {
  if (fakeMs >= earliest && fakeMs < latest) return { realMs: now, fakeMs, rateMillionths };
  throw new UsageError("a fake clock must start in the years 1980 to 2261");
}

export const startClock = ({ kind, milliseconds, rate }: TimeValue, now: number): Clock =>
  clockAt(now, kind === "date" ? milliseconds : now + milliseconds, Math.round(rate * million));

export const rateOf = (clock: Clock): number => clock.rateMillionths / million;

export const readClock = (clock: Clock, now: number): number =>
  clock.fakeMs + Math.round((now - clock.realMs) * rateOf(clock));

export const advanceClock = (clock: Clock, milliseconds: number, now: number): Clock =>
  clockAt(now, readClock(clock, now) + milliseconds, clock.rateMillionths);

export const encodeClock = (clock: Clock): string => encodeRecordOnOneLine(clock);

/** Anyone who may edit the pod or the namespace could have written it, so its fields are checked. */
export function decodeClock(text: string, origin: string): Clock {
  const { realMs, fakeMs, rateMillionths } = decodeRecord<Clock>(text, origin);
  const isWithin = (value: number, least: number, most: number): boolean =>
    Number.isInteger(value) && value >= least && value <= most;
  if (isWithin(realMs, 0, latest) && isWithin(fakeMs, 0, latest) && isWithin(rateMillionths, 1, million * million))
    return { realMs, fakeMs, rateMillionths };
  throw new KeeladmError(`${origin} is damaged`);
}
