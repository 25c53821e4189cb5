import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { readFiles, writeFiles } from "../../../src/clients/host/files.ts";
import { tryLock } from "../../../src/clients/host/lock.ts";
import { attempt, run } from "../../../src/clients/host/run.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { shellLine } from "../../../src/clients/ssh/arguments.ts";
import { endOfGreeting, skipGreeting } from "../../../src/clients/ssh/skip-greeting.ts";

const host = thisMachine();
const folder = mkdtempSync(join(tmpdir(), "keeladm-test-"));
const anyText = fc.string({
  unit: fc.oneof(fc.constantFrom(..."'\"\\$` \n;*=~#!&|".split("")), fc.string({ unit: "grapheme", maxLength: 1 })),
});

afterAll(() => rmSync(folder, { recursive: true }));

test("a shell gives back the words of a quoted line, whatever is in them", async () => {
  const words = fc.sample(anyText, { seed: 1, numRuns: 300 }).filter((word) => !word.includes("\0"));
  const output = await run(host, ["sh", "-c", shellLine(["printf", "%s\\0", ...words])]);
  expect(output.split("\0").slice(0, -1)).toEqual(words);
});

test("a greeting is dropped and the output kept, however they are cut into chunks", async () => {
  const marker = await run(host, ["sh", "-c", endOfGreeting]);
  const property = fc.asyncProperty(
    anyText,
    anyText,
    fc.integer({ min: 1, max: 40 }),
    async (greeting, output, size) => {
      const bytes = Buffer.from(greeting + marker + output + marker);
      const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
        bytes.subarray(at * size, (at + 1) * size),
      );
      expect(await text(Readable.from(chunks).pipe(skipGreeting()))).toBe(output + marker);
    },
  );
  await fc.assert(property, { seed: 2 });
});

test("a failure shows the command and its errors, but neither its output nor a token", async () => {
  const line = "echo 'bad token abcdef.0123456789abcdef' >&2; exit 3";
  const { message } = await run(host, ["sh"], { input: `echo the-key; ${line}` }).catch((error) => error);
  expect(message).toBe("`sh` failed with status 3\n  bad token [removed]");
});

test("an abort ends a command and its children", async () => {
  const stopping = new AbortController();
  const running = attempt(thisMachine({ signal: stopping.signal }), ["sh", "-c", "sleep 600 & echo started; wait"], {
    onLine: () => stopping.abort(new Error("enough")),
  });
  await expect(running).rejects.toThrow("enough");
});

describe.runIf(process.platform === "linux")("on a Linux host", () => {
  test("files are written with their modes and read back, whatever their names and contents", async () => {
    const files = [
      { path: join(folder, "new folder/-it's $here"), content: "ünï\n\n", mode: 0o644 },
      { path: join(folder, "empty"), content: "" },
      { path: join(folder, "large"), content: "0123456789".repeat(30_000) },
    ];
    await writeFiles(host, files);
    expect(
      await readFiles(
        host,
        files.map(({ path }) => path),
      ),
    ).toEqual(files.map(({ path, content }) => ({ path, content })));
    expect(files.map(({ path }) => statSync(path).mode & 0o777)).toEqual([0o644, 0o600, 0o600]);
  });

  test("a transfer that breaks off leaves the old file, and nothing else", async () => {
    const path = join(folder, "broken/file");
    await writeFiles(host, [{ path, content: "old" }]);
    const cutOff = { ...host, start: (argv) => host.start(["sh", "-c", 'head -c 2 | "$@"', "-", ...argv]) };
    await expect(writeFiles(cutOff, [{ path, content: "newer" }])).rejects.toThrow("arrived incomplete");
    expect(await readFiles(host, [path])).toEqual([{ path, content: "old" }]);
    expect(readdirSync(join(folder, "broken"))).toEqual(["file"]);
  });

  test("a lock names its holder to others until it is released", async () => {
    const take = (holder) => tryLock(host, { path: join(folder, "lock"), holder, waitSeconds: 0 });
    const first = await take("Ada's run");
    expect(await take("Bob's run")).toEqual({ heldBy: "Ada's run" });
    await first.release();
    const second = await take("Bob's");
    expect(await take("Ada's run")).toEqual({ heldBy: "Bob's" });
    await second.release();
  });
});
