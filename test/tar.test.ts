import { execFileSync } from "node:child_process";
import {
  closeSync,
  linkSync,
  mkdirSync,
  openSync,
  readFileSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { readMember, writeTar } from "../src/tar.ts";
import { temporaryFolder } from "./temporary-folder.ts";

const longName = `deep/é${"n".repeat(120)}`;
const files = { first: "one", empty: "", block: "b".repeat(512), [longName]: "long", "@last": "x".repeat(700_000) };
const gibibytes = 1024 ** 3;

function folderOfFiles() {
  const folder = temporaryFolder();
  mkdirSync(join(folder, "deep"));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  symlinkSync("first", join(folder, "soft"));
  linkSync(join(folder, "first"), join(folder, "hard"));
  const sh = (script, ...args) => execFileSync("sh", ["-c", script, "sh", ...args], { cwd: folder, encoding: "utf8" });
  return { folder, archive: join(folder, "archive"), sh };
}

describe.runIf(process.platform === "linux")("a tar", () => {
  test.each([false, true])(
    "that keeladm writes, with gzip %s, is read by GNU tar, and has files for links",
    async (gzip) => {
      const { folder, archive, sh } = folderOfFiles();
      await writeTar(archive, folder, ["first", "soft", "hard", "empty", "block", "deep", "@last"], {
        gzip,
        mode: 0o600,
      });
      expect(statSync(archive).mode & 0o777).toBe(0o600);
      for (const [name, content] of Object.entries({ ...files, soft: "one", hard: "one" }))
        expect(sh(`tar -x${gzip ? "z" : ""}Of archive "$1"`, name)).toBe(content);
    },
  );

  test.each(["gnu", "pax", "keeladm"])("in the format of %s gives each of its files", async (format) => {
    const { folder, archive, sh } = folderOfFiles();
    if (format === "keeladm") await writeTar(archive, folder, Object.keys(files));
    else sh(`tar --format=${format} -cf archive "$@"`, ...Object.keys(files));
    for (const [name, content] of Object.entries(files)) expect(await text(readMember(archive, name))).toBe(content);
  });

  test.each(["gnu", "pax"])(
    "in the format of %s is read past a member of 1 TiB, without reading that",
    async (format) => {
      const { folder, archive, sh } = folderOfFiles();
      truncateSync(join(folder, "empty"), 1024 * gibibytes);
      // GNU tar's own headers, with a hole in place of the content.
      sh(`tar --format=${format} -c empty | head -c ${format === "pax" ? 1536 : 512} >archive && tar -cf rest first`);
      const [file, rest] = [openSync(archive, "r+"), readFileSync(join(folder, "rest"))];
      writeSync(file, rest, 0, rest.length, statSync(archive).size + 1024 * gibibytes);
      closeSync(file);
      expect(await text(readMember(archive, "first"))).toBe("one");
    },
  );

  test("that keeladm writes gives GNU tar the size of a member over 8 GiB, and its writing can be stopped", async () => {
    const { folder, archive, sh } = folderOfFiles();
    truncateSync(join(folder, "empty"), 9 * gibibytes);
    const stop = new AbortController();
    const writing = writeTar(archive, folder, ["empty"], { signal: stop.signal });
    await expect.poll(() => statSync(archive).size, { interval: 5, timeout: 30_000 }).toBeGreaterThan(10_240);
    stop.abort();
    await expect(writing).rejects.toMatchObject({ name: "AbortError" });
    expect(sh("tar -tvf archive 2>&1 || true")).toContain(` ${9 * gibibytes} `);
  });

  test("is not written without one of its files", async () => {
    const { folder, archive } = folderOfFiles();
    await expect(writeTar(archive, folder, ["first", "absent"])).rejects.toThrow("ENOENT");
    // It is there by now, and so cannot appear after the caller has cleared up.
    expect(statSync(archive).isFile()).toBe(true);
  });

  test.each([
    ["absent", "tar -cf archive first", "does not hold absent"],
    ["soft", "tar -cf archive first soft", "soft is not a file"],
    ["hard", "tar -cf archive first hard", "hard is not a file"],
    ["first", "tar -czf archive first", "not an uncompressed tar"],
    ["first", "tar -c first @last | head -c 9000 >archive", "ends in the middle of @last"],
    ["first", "(tar -c first | head -c 1024; cat block) >archive", "no header at byte 1024"],
  ])("does not give %s after `%s`", async (name, command, message) => {
    const { archive, sh } = folderOfFiles();
    sh(command);
    await expect(text(readMember(archive, name))).rejects.toThrow(message);
  });
});
