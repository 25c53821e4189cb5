import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import * as library from "../src/index.ts";

const declarations = readFileSync(manifest.exports["."].types, "utf8");
const found = (pattern) => [...declarations.matchAll(pattern)].map(([, name]) => name);

test("the library's declarations need no package, since it is installed with none", () => {
  expect(found(/(?:from |import ?\(?)["']((?!node:)[^"']+)["']/g)).toEqual([]);
});

test("they declare what the library exports, and no other value", () => {
  const values = found(/^export declare (?:function|class|const) (\w+)/gm);
  expect(new Set(values)).toEqual(new Set(Object.keys(library)));
});
