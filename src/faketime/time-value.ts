import { UsageError } from "../errors.ts";
import { quoted } from "../spec/file-error.ts";

/** Where a clock starts, in milliseconds: at a date, or at a distance from the real time. */
export interface TimeValue {
  readonly kind: "date" | "offset";
  readonly milliseconds: number;
  readonly rate: number;
}

const offsetForms = 'seconds ("-90", "86400"), or an offset in y, w, d, h, m, s and ms ("+2d", "-7h20m40s")';
const timeForms =
  `a date ("2030-01-31 23:59:00", which is UTC, or RFC 3339: "2030-01-31T23:59:00+01:00"), ${offsetForms}; ` +
  'a rate may follow ("+0 x10")';
const mostCharacters = 100;

const day = 86_400_000;
const units: Record<string, number> = { y: 365 * day, w: 7 * day, d: day, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const number = String.raw`\d+(?:\.\d+)?`;
const part = new RegExp(`(${number})(ms|[ywdhms]|$)`, "g");
const offsetPattern = new RegExp(`^[+-]?(?:${number}|(?:${number}(?:ms|[ywdhms]) ?)+)$`);
const ratePattern = new RegExp(`(?:^| )x(${number})$`);
const datePattern =
  /^@?(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)(?:\.(\d+))?)? ?(?:Z|UTC|([+-])([01]\d|2[0-3]):?([0-5]\d))?)?$/i;

/** Runs of white space count as one space, as YAML's folding and a paste leave them. */
const tidy = (text: string): string => (text.length > mostCharacters ? "" : text.trim().replace(/\s+/g, " "));

function offsetIn(text: string): number | undefined {
  if (!offsetPattern.test(text)) return undefined;
  let sum = 0;
  for (const [, amount, unit] of text.matchAll(part)) sum += Number(amount) * (units[unit || "s"] ?? 0);
  return text.startsWith("-") ? 0 - Math.round(sum) : Math.round(sum);
}

function dateIn(text: string): number | undefined {
  const [, date, time = "00:00", seconds = "00", fraction = "", sign, hours, minutes] = datePattern.exec(text) ?? [];
  const written = `${date}T${time}:${seconds}.${fraction.padEnd(3, "0").slice(0, 3)}Z`;
  const instant = new Date(written);
  // Date would take 30 February for a day in March.
  if (date === undefined || instant.getUTCDate() !== Number(date.slice(8))) return undefined;
  return instant.getTime() - (sign ? Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * 60_000 : 0);
}

export function parseTime(text: string): TimeValue {
  const tidied = tidy(text);
  const rateMatch = ratePattern.exec(tidied);
  const start = rateMatch ? tidied.slice(0, rateMatch.index) || "0" : tidied;
  const rate = Number(rateMatch?.[1] ?? 1);
  if (rate < 0.001 || rate > 1_000_000)
    throw new UsageError(`${quoted(text)} has a rate that is not from x0.001 to x1000000`);
  const offset = offsetIn(start);
  if (offset !== undefined) return { kind: "offset", milliseconds: offset, rate };
  const date = dateIn(start);
  if (date !== undefined) return { kind: "date", milliseconds: date, rate };
  throw new UsageError(`${quoted(text)} is not a time; write ${timeForms}`);
}

/** In milliseconds. */
export function parseOffset(text: string): number {
  const offset = offsetIn(tidy(text));
  if (offset === undefined) throw new UsageError(`${quoted(text)} is not an offset; write ${offsetForms}`);
  return offset;
}
