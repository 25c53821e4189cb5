import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { program } from "./program.ts";

const pressTab = `keeladm() { "$NODE" "$PROGRAM" "$@"; }
source <(keeladm completion bash)
COMP_WORDS=(keeladm "$@") COMP_CWORD=$#
_keeladm
echo "\${COMPREPLY[*]}"`;

test.each([
  ["re", "render replace restore recover reboot"],
  ["certs ", "check renew help"],
  ["apply --yes --tr", "--trace"],
  ["status -o ", "text json"],
  ["completion z", "zsh"],
  ["apply -f ", ""],
])("in bash, Tab after %j offers %j", (line, offered) => {
  const env = { NODE: process.execPath, PROGRAM: program };
  expect(
    execFileSync("/bin/bash", ["--norc", "-c", pressTab, "-", ...line.split(" ")], { env, encoding: "utf8" }).trim(),
  ).toBe(offered);
});
