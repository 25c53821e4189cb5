import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterEach, beforeEach } from "vitest";

export const program = fileURLToPath(new URL("../../dist/cli/keeladm.js", import.meta.url));

/** The built command line, in a folder that is empty at the start of each test. */
export function inFreshFolder() {
  let folder;
  beforeEach(() => {
    folder = mkdtempSync(join(tmpdir(), "keeladm-"));
  });
  afterEach(() => rmSync(folder, { recursive: true }));
  const at = (...path) => join(folder, ...path);
  return {
    at,
    put: (path, content) => {
      mkdirSync(dirname(at(path)), { recursive: true });
      writeFileSync(at(path), content);
    },
    keeladm: (words, input: string | Buffer = "") => {
      const argv = [program, ...words.split(" ")];
      const { status, stdout, stderr } = spawnSync(process.execPath, argv, { cwd: folder, input, encoding: "utf8" });
      return { status, stdout, stderr };
    },
  };
}
