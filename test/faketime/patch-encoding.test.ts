import fc from "fast-check";
import { expect, test } from "vitest";
import { encodePatch } from "../../src/faketime/webhook/patch-encoding.ts";

test("the pieces of a patch are one base64 text of its JSON, wherever its long texts lie", () => {
  const text = fc.string({ unit: "binary", minLength: 1 });
  const long = fc.tuple(text, fc.integer({ min: 2048, max: 2054 })).map(([unit, length]) => "".padEnd(length, unit));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      text,
      long,
      fc.constant(null),
      fc.array(tie("value"), { maxLength: 3 }),
      fc.dictionary(text, tie("value"), { maxKeys: 3 }),
    ),
  }));
  const holds = (values) => {
    const patch = values.map((each) => ({ op: "add", path: "/a", value: each }));
    const before = JSON.stringify(patch);
    const encoded = Buffer.concat(encodePatch(patch)).toString();
    expect(encoded).toMatch(/^[A-Za-z0-9+/]*$/);
    expect(JSON.parse(Buffer.from(encoded, "base64").toString())).toEqual(JSON.parse(before));
    expect(JSON.stringify(patch)).toBe(before);
  };
  fc.assert(fc.property(fc.array(value, { maxLength: 4 }), holds), { seed: 7, numRuns: 200 });
});
