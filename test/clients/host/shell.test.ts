import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { script } from "../../../src/clients/host/host.ts";
import { run } from "../../../src/clients/host/run.ts";
import { shell } from "../../../src/clients/host/shell.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";

const text = `#!/bin/bash
# Prints its values
: "\${word:?}"
: "\${count:?}" "\${list[@]:?}"
show "$word" "$count" "\${list[@]}" "$@"
`;
const show = `show() { printf '%s\\0' "$@"; }`;
const values = { word: "it's $& $(false) \\ ~", count: 3, list: ["two words", "/*", "{a,b}"] };

test("a script gets its values as they are, its functions and its arguments", async () => {
  const output = await run(thisMachine(), script(shell(text, values, show), "last"));
  expect(output.split("\0")).toEqual([values.word, "3", ...values.list, "last", ""]);
});

test("the interpreter and the title stay first", () => {
  expect(shell(text, values, show)).toMatch(/^#!\/bin\/bash\n# Prints its values\n/);
});

test("a script that fails is not quoted in the error", async () => {
  await expect(run(thisMachine(), script(shell(text, values, "show() { return 3; }"), "last"))).rejects.toThrow(
    /^`bash --norc -euo pipefail -c … keeladm last` failed with status 3$/,
  );
});

test.each([
  ["is missing", { count: 3, list: ["a"] }],
  ["is not declared", { ...values, other: "a" }],
  ["should be a list", { ...values, list: "a" }],
])("a value that %s is refused", (_, given) => {
  expect(() => shell(text, given)).toThrow("a script declares (count list[@] word)");
});

test("every script in src is imported, and is given what it declares", async () => {
  const files = readdirSync("src", { recursive: true }).map((name) => resolve("src", name));
  const imports = files
    .filter((file) => file.endsWith(".ts"))
    .flatMap((file) => {
      const source = readFileSync(file, "utf8");
      return [...source.matchAll(/^import (\w+) from "(.*\.sh)";$/gm)].map(([, name, path]) => ({
        file,
        path: join(dirname(file), path),
        isGivenValues: new RegExp(`shell\\(\\s*${name},`).test(source),
      }));
    });
  expect(new Set(imports.map(({ path }) => path))).toEqual(new Set(files.filter((file) => file.endsWith(".sh"))));
  expect(
    imports.filter(({ path, isGivenValues }) => !isGivenValues && /^: "\$\{/m.test(readFileSync(path, "utf8"))),
  ).toEqual([]);
  // `shell` throws while its module is loaded.
  for (const { file } of imports) await import(file);
});
