// Plain values in another program's format.
import type { Path } from "../file-error.ts";

export type Tree = Readonly<Record<string, unknown>>;

export const isTree = (value: unknown): value is Tree =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** What a merge patch puts at a path: `undefined` if it leaves that alone, and `null` if it removes that or what holds it. */
export function patchedAt(patch: unknown, path: Path): unknown {
  return path.reduce((inner, key) => (isTree(inner) ? inner[key] : inner === undefined ? undefined : null), patch);
}

/** One merge patch that does the work of two. Unlike applying one to the other, it keeps each `null`. */
export function stacked(below: Tree, above: Tree): Tree {
  const merged = Object.entries(above).map(([key, value]): [string, unknown] => {
    const earlier = Object.hasOwn(below, key) ? below[key] : undefined;
    return [key, isTree(earlier) && isTree(value) ? stacked(earlier, value) : value];
  });
  return { ...below, ...Object.fromEntries(merged) };
}
