import { KeeladmError, RefusedError } from "./errors.ts";

/** The version of every JSON record that keeladm leaves on hosts, in clusters and under its home folder. */
const formatVersion = 1;

export function encodeRecord(record: object): string {
  return `${JSON.stringify({ formatVersion, ...record }, null, 2)}\n`;
}

export const encodeRecordOnOneLine = (record: object): string => JSON.stringify({ formatVersion, ...record });

/** `origin` names the record in errors. Its fields are trusted, since only root could have written it. */
export function decodeRecord<T extends object>(text: string, origin: string): T {
  const [, version] = /"formatVersion":\s*(\d+)/.exec(text) ?? [];
  if (Number(version) > formatVersion) {
    throw new RefusedError(`${origin} has format version ${version}, from a newer keeladm`, {
      hint: "Upgrade keeladm.",
    });
  }
  try {
    const { formatVersion: found, ...record } = JSON.parse(text) as T & { formatVersion?: unknown };
    if (found !== formatVersion) throw new Error("it has no known format version");
    return record as T;
  } catch (cause) {
    throw new KeeladmError(`${origin} is damaged`, { cause });
  }
}
