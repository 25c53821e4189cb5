import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compareObject, expires } from "../../src/resources/addons/drift-rules.ts";
import { describeRefusal, differenceOf } from "../../src/resources/addons/drift-text.ts";
import { findEdits, valueAt } from "../../src/resources/addons/edits.ts";
import { handedOver } from "../../src/resources/addons/managed-fields.ts";
import { isChangedByHand } from "../../src/resources/addons/release.ts";
import { isTree } from "../../src/spec/reading/tree.ts";

describe("for any object", () => {
  const seeded = { seed: 1, numRuns: 500 };
  const field = fc.constantFrom("a", "b", "c", "constructor");
  const scalar = fc.oneof(fc.string({ minLength: 1 }), fc.integer(), fc.boolean());
  const { map } = fc.letrec((tie) => ({
    map: fc.dictionary(field, tie("value"), { minKeys: 1, maxKeys: 2, noNullPrototype: true }),
    keyed: fc
      .array(tie("map"), { minLength: 1, maxLength: 3 })
      .map((items) => items.map((item, index) => ({ ...item, name: `n${index}` }))),
    value: fc.oneof(
      { maxDepth: 2 },
      scalar,
      fc.array(scalar, { minLength: 1, maxLength: 3 }),
      tie("map"),
      tie("keyed"),
    ),
  }));
  const isKeyed = (value) => Array.isArray(value) && isTree(value[0]);
  const mapFields = (value, change) =>
    Object.fromEntries(Object.entries(value).map(([key, each]) => change(key, each)));

  function fieldsOf(value) {
    if (isKeyed(value)) return Object.fromEntries(value.map((item) => [`k:{"name":"${item.name}"}`, fieldsOf(item)]));
    return isTree(value) ? mapFields(value, (key, each) => [`f:${key}`, fieldsOf(each)]) : {};
  }
  /** With defaults, someone's own items, and another order. */
  function stored(value) {
    if (isKeyed(value)) return [{ name: "sidecar" }, ...value.map(stored).reverse()];
    return isTree(value) ? { added: 1, ...mapFields(value, (key, each) => [key, stored(each)]) } : value;
  }
  function leavesOf(value, path = []) {
    if (isKeyed(value)) return value.flatMap(({ name, ...item }) => leavesOf(item, [...path, { name }]));
    return isTree(value) ? Object.entries(value).flatMap(([key, each]) => leavesOf(each, [...path, key])) : [path];
  }
  const compare = (wanted, live, unedited = []) =>
    findEdits(wanted, live, { managed: [fieldsOf(live)], unedited, isOpenList: () => false, isExempt: () => false });
  function edited(wanted, pick, value) {
    const [live, leaves] = [stored(wanted), leavesOf(wanted)];
    const path = leaves[pick % leaves.length];
    const parent = valueAt(live, path.slice(0, -1));
    if (value === undefined) delete parent[path.at(-1)];
    else parent[path.at(-1)] = value;
    return { live, path };
  }

  test("additions and the order of keyed lists are no edits", () => {
    fc.assert(
      fc.property(map, (wanted) => {
        expect(compare(wanted, stored(wanted)).edits).toEqual([]);
      }),
      seeded,
    );
  });

  test("one edit is found at its place, and undone with nothing else", () => {
    fc.assert(
      fc.property(map, fc.nat(), fc.constantFrom(0.5, undefined), (wanted, pick, value) => {
        const { live, path } = edited(wanted, pick, value);
        const { edits, restored } = compare(wanted, live);
        expect(edits).toEqual([{ path, live: value, wanted: valueAt(wanted, path) }]);
        expect(JSON.parse(JSON.stringify(restored))).toEqual(stored(wanted));
      }),
      seeded,
    );
  });

  test("whatever is there, a repair leaves no edit", () => {
    fc.assert(
      fc.property(map, map, (wanted, live) => {
        expect(compare(wanted, compare(wanted, live).restored).edits).toEqual([]);
      }),
      seeded,
    );
  });

  test("no value of a Secret is shown", () => {
    fc.assert(
      fc.property(fc.uuid(), fc.uuid(), fc.constantFrom("data", "stringData"), (ours, theirs, form) => {
        const manifest = object("v1", "Secret", { [form]: { key: form === "data" ? btoa(ours) : ours } });
        expect(differences(manifest, object("v1", "Secret", { data: { key: btoa(ours) } }))).toEqual([]);
        expect(differences(manifest, object("v1", "Secret", { data: { key: btoa(theirs) } }))).toEqual([
          { path: "data.key", from: "(another value)", to: "(the add-on's value)" },
        ]);
      }),
      { ...seeded, numRuns: 50 },
    );
  });
});

const object = (apiVersion, kind, rest, managedFields = [{ manager: "someone" }]) => ({
  apiVersion,
  kind,
  metadata: { name: "x", managedFields },
  ...rest,
});
const differences = (manifest, live, manager = "keeladm") =>
  compareObject({ manifest, manager, serverSide: true }, live, false).edits.map((edit) =>
    differenceOf(manifest, live, edit),
  );

test.each([
  ["keeladm", { manager: "keeladm", operation: "Apply" }, 0],
  ["keeladm", { manager: "helm", operation: "Update" }, 1],
  ["keeladm", { manager: "kubectl", operation: "Update", subresource: "scale" }, 1],
  ["keeladm", { manager: "cluster-proportional-autoscaler", operation: "Update", subresource: "scale" }, 0],
  ["helm", { manager: "helm", operation: "Update" }, 0],
  ["helm", { manager: "keeladm", operation: "Apply" }, 0],
])("in an object of %s's, another value that %o manages makes %i edits", (manager, entry, count) => {
  const entries = [{ ...entry, fieldsV1: { "f:spec": { "f:replicas": {} } } }];
  const sized = (replicas) => object("apps/v1", "Deployment", { spec: { replicas } }, entries);
  expect(differences(sized(1), sized(2), manager)).toHaveLength(count);
});

test("an item that is added to a list without keys is an edit, except in a custom resource", () => {
  const count = (apiVersion) =>
    differences(
      object(apiVersion, "Role", { rules: [{ a: 1 }] }),
      object(apiVersion, "Role", { rules: [{ b: 1 }, { a: 1 }] }),
    ).length;
  expect([count("rbac.authorization.k8s.io/v1"), count("a.example/v1")]).toEqual([1, 0]);
});

test("values are redacted, kept to one line, and shown where they differ", () => {
  const shown = (wanted, live) => differences(object("v1", "Thing", wanted), object("v1", "Thing", live));
  const env = (value) => ({ env: [{ name: "DB_PASSWORD", value }] });
  expect(shown(env("one"), env("two"))).toEqual([{ path: "env[0].value", from: "[removed]", to: "[removed]" }]);
  expect(shown({ env: [{ name: "MODE", value: "fast" }] }, env("two"))[1]).toMatchObject({
    from: "[removed]",
    to: "fast",
  });
  expect(shown({ args: ["--token", "one"] }, { args: [] })[0].to).toBe("[ --token [removed] ]");
  const text = (middle) => ({ text: `${"a ".repeat(500)}${middle}\n\u001b${"z ".repeat(500)}` });
  const [{ from, to }] = shown(text("ours"), text("theirs"));
  expect([from, to]).toEqual([expect.stringMatching(/^….{20}theirs\\n z.{50,55}…$/), expect.stringContaining("ours")]);
});

test("a refusal gives the reason without the value", () => {
  const message =
    'the API server answered 422 to PATCH /x: Job "x" is invalid: spec: Invalid value: {A:"b: c"}: field is immutable';
  expect(describeRefusal(object("batch/v1", "Job"), message)).toBe('Job "x" is invalid: spec: field is immutable');
  expect(describeRefusal(object("v1", "Secret"), message)).toBe("the API server answered 422: it is immutable");
});

test("only what Kubernetes cleans away expires", () => {
  const job = (spec) => object("batch/v1", "Job", { spec });
  const all = [job({ ttlSecondsAfterFinished: 0 }), object("v1", "Pod"), job({}), object("a.example/v1", "Event")];
  expect(all.map(expires)).toEqual([true, true, false, false]);
});

test("a repair's fields join those that were applied", () => {
  const entry = (manager, operation, name) => ({ manager, operation, fieldsV1: { "f:data": { [`f:${name}`]: {} } } });
  const theirs = entry("kubectl", "Update", "c");
  expect(handedOver([entry("helm", "Apply", "a"), entry("repair", "Update", "b"), theirs], "repair", "helm")).toEqual([
    theirs,
    { manager: "helm", operation: "Apply", fieldsV1: { "f:data": { "f:a": {}, "f:b": {} } } },
  ]);
});

test.each([
  ["keeladm's own", ["1", "2"], false],
  ["one with no labels", [undefined, undefined], false],
  ["an upgrade, which copies the label", ["1", "1"], true],
  ["a rollback to a revision with no label", [undefined, "2", undefined], true],
])("a release is known to be changed by hand: %s", (_, labels, expected) => {
  const revisions = labels.map((label, index) => ({
    number: index + 1,
    status: "deployed",
    metadata: { labels: { "keeladm/revision": label } },
  }));
  expect(isChangedByHand({ revisions })).toBe(expected);
});
