/** Whether every name that `inner` stands for is one of `outer`'s. A wildcard stands for one label or more. */
export function covers(outer: string, inner: string): boolean {
  return outer === inner || (outer.startsWith("*") && inner.endsWith(outer.slice(1)));
}

/** The names that both stand for, if there are any. */
export function intersection(a: string, b: string): string | undefined {
  if (covers(a, b)) return b;
  return covers(b, a) ? a : undefined;
}
