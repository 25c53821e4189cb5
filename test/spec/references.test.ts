import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { readSecret, resolvePath } from "../../src/spec/references.ts";

const folder = mkdtempSync(join(tmpdir(), "keeladm-"));
afterAll(() => {
  rmSync(folder, { recursive: true });
  vi.unstubAllEnvs();
});

function secretIn(content: string | Uint8Array) {
  writeFileSync(join(folder, "secret"), content);
  return readSecret({ fromFile: "./secret" }, folder);
}

test("paths start from the file's folder or the home folder", () => {
  const resolved = ["../key", "/key", "~/key"].map((path) => resolvePath(path, "/srv/prod"));
  expect(resolved).toEqual(["/srv/key", "/key", join(homedir(), "key")]);
});

test.each([" pä ss ", " pä ss \n", "\uFEFF pä ss \r\n\r\n"])("the file %j keeps its spaces only", async (content) => {
  expect(await secretIn(content)).toBe(" pä ss ");
});

test.each([
  ["\n", /^\.\/secret should hold a secret, but is empty or not set$/],
  ["one\ntwo", /^\.\/secret should hold a secret on one line, but has several$/],
  [Buffer.from("pä", "latin1"), /^cannot read the secret in .*utf-8/],
])("an unusable file is named, and not quoted (%#)", async (content, message) => {
  await expect(secretIn(content)).rejects.toThrow(message);
});

test("a secret comes from the environment", async () => {
  vi.stubEnv("KEELADM_TEST_SECRET", "hunter2");
  expect(await readSecret({ fromEnv: "KEELADM_TEST_SECRET" }, folder)).toBe("hunter2");
  await expect(readSecret({ fromEnv: "KEELADM_UNSET" }, folder)).rejects.toThrow("variable KEELADM_UNSET should hold");
});
