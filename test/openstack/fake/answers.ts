export const [user, password, projectId] = ["ada", "c0rrect h:orse", "0123456789abcdef0123456789abcdef"];

/** Thrown by a route. */
export class Refusal extends Error {
  constructor(status, body) {
    super();
    this.answer = [status, body];
  }
}

/** Pages are short, so that every test meets several. A full page always has a next, even the last. */
export function page(key, items, url) {
  const size = Number(url.searchParams.get("limit") ?? 8);
  const first = items.findIndex(({ id }) => id === url.searchParams.get("marker")) + 1;
  const shown = items.slice(first, first + size);
  const next = new URL(url);
  next.searchParams.set("marker", shown.at(-1)?.id);
  return [
    200,
    { [key]: shown, ...(shown.length === size && { [`${key}_links`]: [{ rel: "next", href: next.href }] }) },
  ];
}

export function remove(items, item) {
  items.splice(items.indexOf(item), 1);
  return [204];
}

/** Whether a quota has no room for this much. Every service writes "no limit" as -1. */
export const exceeds = (amount, limit) => limit >= 0 && amount > limit;

export const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);

/** The items that have what the query asks of these fields. */
export const matching = (items, { searchParams }, ...fields) =>
  items.filter((item) => fields.every((key) => !searchParams.has(key) || searchParams.get(key) === String(item[key])));
