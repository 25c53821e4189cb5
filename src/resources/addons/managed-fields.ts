import { isTree } from "../../spec/reading/tree.ts";

/** A tree of `f:FIELD`, `k:{KEY OF AN ITEM}` and `v:VALUE OF AN ITEM`, as the API server writes it. */
export interface FieldSet {
  readonly [step: string]: FieldSet;
}

/** One entry of `metadata.managedFields`. Whoever changes or removes a field takes it out of every other entry. */
export interface ManagedFields {
  readonly manager: string;
  readonly operation?: string;
  readonly subresource?: string;
  readonly fieldsV1?: FieldSet;
}

/** What tells an item of a list from the others, such as a container's name. */
export type ItemKey = Readonly<Record<string, unknown>>;

export const hasKey = (item: unknown, key: ItemKey): boolean =>
  isTree(item) && Object.entries(key).every(([field, value]) => item[field] === value);

const itemsOf = (list: FieldSet): [ItemKey, FieldSet][] =>
  Object.entries(list).flatMap(([step, set]) => (step.startsWith("k:") ? [[JSON.parse(step.slice(2)), set]] : []));

export const setsBelow = (sets: readonly FieldSet[], step: string | ItemKey): FieldSet[] =>
  sets.flatMap((set) =>
    typeof step === "string"
      ? (set[`f:${step}`] ?? [])
      : itemsOf(set).flatMap(([key, below]) => (hasKey(key, step) ? below : [])),
  );

/** The fields by which a list's items are known. Empty for a list that is one value. */
export const keyFieldsOf = (lists: readonly FieldSet[]): string[] => [
  ...new Set(lists.flatMap(itemsOf).flatMap(([key]) => Object.keys(key))),
];

export const isSetOfValues = (lists: readonly FieldSet[]): boolean =>
  lists.some((list) => Object.keys(list).some((step) => step.startsWith("v:")));

export const isAppliedBy = ({ manager, operation, subresource }: ManagedFields, name: string): boolean =>
  manager === name && operation === "Apply" && !subresource;

function union(a: FieldSet = {}, b: FieldSet = {}): FieldSet {
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((step) => [step, union(a[step], b[step])]));
}

/** As if `to` had applied the fields that `from` has patched. */
export function handedOver(entries: readonly ManagedFields[], from: string, to: string): ManagedFields[] {
  const merged = entries.filter((entry) => entry.manager === from || isAppliedBy(entry, to));
  const patched = merged.find(({ manager }) => manager === from);
  if (!patched) return [...entries];
  const fieldsV1 = merged.reduce<FieldSet>((all, entry) => union(all, entry.fieldsV1), {});
  return [
    ...entries.filter((entry) => !merged.includes(entry)),
    { ...patched, manager: to, operation: "Apply", fieldsV1 },
  ];
}
