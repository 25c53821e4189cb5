import { isDeepStrictEqual } from "node:util";
import { isTree } from "../../spec/reading/tree.ts";
import { hasKey, isSetOfValues, keyFieldsOf, setsBelow, type FieldSet, type ItemKey } from "./managed-fields.ts";

export type Path = readonly (string | number | ItemKey)[];

/** A place where the live object does not hold what is wanted. */
export interface Edit {
  readonly path: Path;
  readonly live: unknown;
  readonly wanted: unknown;
}

export interface Comparison {
  readonly edits: readonly Edit[];
  /** The live value with those edits undone, and all else as it is. */
  readonly restored: unknown;
}

export interface Rules {
  /** The fields of every manager. They show which lists have keys, so no schema is needed. */
  readonly managed: readonly FieldSet[];
  /** The fields that nobody has edited, whatever the server or a webhook has made of their values. */
  readonly unedited: readonly FieldSet[];
  /** Whether others may add to the list at a path, and reorder it, although it has no keys. */
  readonly isOpenList: (path: Path) => boolean;
  /** Whether a controller looks after the value at a path. */
  readonly isExempt: (path: Path) => boolean;
}

interface Place extends Rules {
  readonly path: Path;
}

/** Manifests write these for "not set", and for what a controller is to fill in. */
const isEmpty = (value: unknown): boolean =>
  value === undefined ||
  value === null ||
  value === "" ||
  (typeof value === "object" && Object.keys(value).length === 0);

const fieldOf = (value: unknown, field: string): unknown =>
  isTree(value) && Object.hasOwn(value, field) ? value[field] : undefined;

export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce((value: unknown, step) => {
    if (typeof step === "string") return fieldOf(value, step);
    if (!Array.isArray(value)) return undefined;
    return typeof step === "number" ? value[step] : value.findLast((item) => hasKey(item, step));
  }, root);
}

function below(place: Place, step: Path[number]): Place {
  const descend = (sets: readonly FieldSet[]): FieldSet[] => (typeof step === "number" ? [] : setsBelow(sets, step));
  return { ...place, path: [...place.path, step], managed: descend(place.managed), unedited: descend(place.unedited) };
}

const kept = (live: unknown): Comparison => ({ edits: [], restored: live });
const replaced = (wanted: unknown, live: unknown, { path }: Place): Comparison => ({
  edits: [{ path, live, wanted }],
  restored: wanted,
});

/** What is only in `live` is a default, or someone's addition, and is no edit. */
export const findEdits = (wanted: unknown, live: unknown, rules: Rules): Comparison =>
  compare(wanted, live, { ...rules, path: [] });

function compare(wanted: unknown, live: unknown, place: Place): Comparison {
  if (wanted === live || isEmpty(wanted) || place.isExempt(place.path)) return kept(live);
  if (isTree(wanted)) return compareMaps(wanted, live, place);
  if (Array.isArray(wanted)) return compareLists(wanted, live, place);
  return place.unedited.length > 0 ? kept(live) : replaced(wanted, live, place);
}

/** In these, the field that an edit has put in excludes the one that it took out, as `value` does `valueFrom`. */
function hasAlternatives(path: Path): boolean {
  const [parent, last] = [path.at(-2), path.at(-1)];
  if (typeof last !== "string") return parent === "env" || parent === "volumes";
  return /^(strategy|updateStrategy|(liveness|readiness|startup)Probe)$/.test(last);
}

function compareMaps(wanted: Readonly<Record<string, unknown>>, live: unknown, place: Place): Comparison {
  const edited = Object.entries(wanted)
    .map(([field, value]) => ({ field, ...compare(value, fieldOf(live, field), below(place, field)) }))
    .filter(({ edits }) => edits.length > 0);
  if (edited.length === 0) return kept(live);
  const edits = edited.flatMap((each) => each.edits);
  if (!isTree(live) || hasAlternatives(place.path)) return { edits, restored: wanted };
  return {
    edits,
    restored: { ...live, ...Object.fromEntries(edited.map(({ field, restored }) => [field, restored])) },
  };
}

function compareLists(wanted: readonly unknown[], live: unknown, place: Place): Comparison {
  if (!Array.isArray(live) || live.length === 0) return replaced(wanted, live, place);
  const keyFields = keyFieldsOf(place.managed);
  if (keyFields.length > 0) return compareByKey(wanted, live, keyFields, place);
  const isSet = isSetOfValues(place.managed);
  if (!isSet && place.unedited.length > 0) return kept(live);
  const isPresent = (item: unknown): boolean =>
    live.some((other, index) => compare(item, other, below(place, index)).edits.length === 0);
  if ((isSet || place.isOpenList(place.path)) && wanted.every(isPresent)) return kept(live);
  if (isSet) return replaced([...live, ...wanted.filter((item) => !isPresent(item))], live, place);
  if (wanted.length !== live.length || !wanted.every(isTree))
    return isDeepStrictEqual(wanted, live) ? kept(live) : replaced(wanted, live, place);
  const items = wanted.map((item, index) => compare(item, live[index], below(place, index)));
  // An item in the same position may be another one altogether, so the two are not merged.
  const restored = items.map(({ edits }, index): unknown => (edits.length > 0 ? wanted[index] : live[index]));
  return { edits: items.flatMap(({ edits }) => edits), restored };
}

function compareByKey(
  wanted: readonly unknown[],
  live: readonly unknown[],
  keyFields: string[],
  place: Place,
): Comparison {
  const keyOf = (item: unknown): ItemKey =>
    Object.fromEntries(
      keyFields
        .map((field) => [field, fieldOf(item, field) || (field === "protocol" ? "TCP" : undefined)])
        .filter(([, value]) => value !== undefined),
    );
  const keys = wanted.map(keyOf);
  const [restored, edits] = [[...live], [] as Edit[]];
  for (const [position, item] of wanted.entries()) {
    const key = keyOf(item);
    // Of two items with one key, the last counts.
    if (isEmpty(key) || keys.slice(position + 1).some((later) => isDeepStrictEqual(later, key))) continue;
    const here = below(place, key);
    const index = restored.findLastIndex((other) => hasKey(other, key));
    if (index >= 0) {
      const compared = compare(item, restored[index], here);
      edits.push(...compared.edits);
      restored[index] = compared.restored;
    } else if (here.unedited.length === 0) {
      // A port whose number was edited has another key, and cannot stay beside the wanted one of the same name.
      const isRekeyed = (other: unknown): boolean =>
        fieldOf(other, "name") === fieldOf(item, "name") && !keys.some((each) => hasKey(other, each));
      const rekeyed = place.path.at(-1) === "ports" ? restored.findIndex(isRekeyed) : -1;
      edits.push({ path: here.path, live: restored[rekeyed], wanted: item });
      if (rekeyed >= 0) restored[rekeyed] = item;
      else restored.splice(position, 0, item);
    }
  }
  return { edits, restored };
}
