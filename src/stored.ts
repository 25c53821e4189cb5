import { KeeladmError, RefusedError } from "./errors.ts";

// Every JSON record that keeladm leaves on hosts, in clusters and under its home folder has a version of its own.

export function encodeRecord(record: object, formatVersion: number = 1): string {
  return `${JSON.stringify({ formatVersion, ...record }, null, 2)}\n`;
}

export const encodeRecordOnOneLine = (record: object): string => JSON.stringify({ formatVersion: 1, ...record });

/**
 * `origin` names the record in errors. Its fields are trusted, since only root could have written it. Every version up
 * to `newest` is read, so `T` must fit them all.
 */
export function decodeRecord<T extends object>(text: string, origin: string, newest: number = 1): T {
  const damaged = (cause: unknown): Error => new KeeladmError(`${origin} is damaged`, { cause });
  let parsed: { formatVersion?: unknown } | null;
  try {
    parsed = JSON.parse(text) as typeof parsed;
  } catch (cause) {
    throw damaged(cause);
  }
  const { formatVersion, ...record } = parsed ?? {};
  if (typeof formatVersion !== "number" || formatVersion < 1)
    throw damaged(new Error("it has no known format version"));
  if (formatVersion > newest) {
    throw new RefusedError(`${origin} has format version ${formatVersion}, from a newer keeladm`, {
      hint: "Upgrade keeladm.",
    });
  }
  return record as T;
}
