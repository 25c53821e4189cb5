import { expect, test } from "vitest";
import { RefusedError } from "../src/errors.ts";
import { decodeRecord, encodeRecord } from "../src/stored.ts";

test("a record is read back without its format version", () => {
  const record = { name: 'é "formatVersion": 9', nested: { formatVersion: 9 }, list: [1, null] };
  expect(JSON.parse(encodeRecord(record))).toEqual({ formatVersion: 1, ...record });
  expect(decodeRecord(encodeRecord(record), "node.json")).toEqual(record);
});

test("only the record's own format version counts, wherever it stands", () => {
  const read = (inner, own) => decodeRecord(JSON.stringify({ a: { formatVersion: inner }, formatVersion: own }), "x");
  expect(read(9, 1)).toEqual({ a: { formatVersion: 9 } });
  expect(() => read(1, 9)).toThrow("format version 9, from a newer keeladm");
});

test("a record from a newer keeladm is refused", () => {
  const decode = () => decodeRecord('{"formatVersion": 2}', "node.json");
  expect(decode).toThrow(RefusedError);
  expect(decode).toThrow("node.json has format version 2, from a newer keeladm");
});

test.each(["", "null", "[]", "{}", '{"formatVersion": "1"}', '{"formatVersion": 1, "na'])("%j is damaged", (text) => {
  expect(() => decodeRecord(text, "node.json")).toThrow(/^node\.json is damaged$/);
});

test("a record that has changed is read in each of its versions, and in no later one", () => {
  const read = (version) => decodeRecord(encodeRecord({ a: 1 }, version), "manifest.json", 2);
  expect([read(1), read(2)]).toEqual([{ a: 1 }, { a: 1 }]);
  expect(() => read(3)).toThrow("format version 3, from a newer keeladm");
});
