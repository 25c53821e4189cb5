import { isTree } from "../../spec/reading/tree.ts";

export type Operation =
  | { readonly op: "add" | "replace"; readonly path: string; readonly value: unknown }
  | { readonly op: "remove"; readonly path: string };

/** Several times as fast as `structuredClone`. */
export function copyJson<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copyJson) as T;
  const copy = { ...value };
  for (const key in copy) if (typeof copy[key] === "object") copy[key] = copyJson(copy[key]);
  return copy;
}

const escaped = (key: string): string =>
  key.includes("/") || key.includes("~") ? key.replaceAll("~", "~0").replaceAll("/", "~1") : key;

/**
 * The JSON Patch from one value to another, in time that grows with their size. The libraries look for the shortest
 * one, which takes the square of a list's length.
 */
export function difference(before: unknown, after: unknown): Operation[] {
  const patch: Operation[] = [];
  compare(before, after, "", patch);
  return patch;
}

function compare(before: unknown, after: unknown, path: string, patch: Operation[]): void {
  if (Array.isArray(before) && Array.isArray(after)) compareLists(before, after, path, patch);
  else if (isTree(before) && isTree(after)) compareObjects(before, after, path, patch);
  else if (before !== after) patch.push({ op: "replace", path, value: after ?? null });
}

function compareObjects(
  before: Record<string, unknown>,
  after: Record<string, unknown>,
  path: string,
  patch: Operation[],
): void {
  for (const key in before) {
    const value = Object.hasOwn(after, key) ? after[key] : undefined;
    if (value === undefined) patch.push({ op: "remove", path: `${path}/${escaped(key)}` });
    else if (value !== before[key]) compare(before[key], value, `${path}/${escaped(key)}`, patch);
  }
  for (const key in after) {
    if (!Object.hasOwn(before, key) && after[key] !== undefined)
      patch.push({ op: "add", path: `${path}/${escaped(key)}`, value: after[key] });
  }
}

const nameOf = (item: unknown): unknown => (isTree(item) ? item.name : item);

function compareLists(before: unknown[], after: unknown[], path: string, patch: Operation[]): void {
  let kept = 0;
  after.forEach((item, index) => {
    // While the list has grown, an item with another name is taken for new, so what follows it is not rewritten.
    const mayBeNew = after.length - index > before.length - kept;
    if (kept === before.length || (mayBeNew && nameOf(item) !== nameOf(before[kept])))
      patch.push({ op: "add", path: `${path}/${index}`, value: item ?? null });
    else compare(before[kept++], item, `${path}/${index}`, patch);
  });
  for (; kept < before.length; kept++) patch.push({ op: "remove", path: `${path}/${after.length}` });
}
