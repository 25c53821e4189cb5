import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { readFiles, upload, writeFiles } from "../../../src/clients/host/files.ts";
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

  /** Begins to send a file of four bytes, and returns when its draft is on the disk. */
  async function beginUpload(to, name) {
    const inside = join(folder, name);
    mkdirSync(inside);
    const input = new PassThrough();
    const ended = upload(to, { size: 4, open: () => input }, join(inside, "file"), 0o600).then(
      () => "written",
      () => "failed",
    );
    await expect.poll(() => readdirSync(inside), { timeout: 10_000 }).toHaveLength(1);
    const pid = Number(/\d+$/.exec(readdirSync(inside)[0]));
    return { inside, input, ended, pid };
  }

  test("a write that systemd stops leaves nothing, though its clean-up is signalled too", async () => {
    const rm = { path: join(folder, "bin/rm"), content: '#!/bin/sh\nkill $$\nexec /bin/rm "$@"\n', mode: 0o755 };
    await writeFiles(host, [rm]);
    const inUnit = thisMachine({ env: { PATH: `${join(folder, "bin")}:${process.env.PATH}` } });
    const { inside, ended, pid } = await beginUpload(inUnit, "stopped");
    process.kill(-pid, "SIGTERM");
    expect(await ended).toBe("failed");
    expect(readdirSync(inside)).toEqual([]);
  });

  test("what a killed write has left goes with the next", async () => {
    const { inside, ended, pid } = await beginUpload(host, "killed");
    process.kill(-pid, "SIGKILL");
    expect(await ended).toBe("failed");
    await writeFiles(host, [{ path: join(inside, "file"), content: "next" }]);
    expect(readdirSync(inside)).toEqual(["file"]);
  });

  test("two writes of one file do not disturb each other", async () => {
    const { inside, input, ended } = await beginUpload(host, "shared");
    await writeFiles(host, [{ path: join(inside, "file"), content: "fast" }]);
    input.end("slow");
    expect(await ended).toBe("written");
    expect(await readFiles(host, [join(inside, "file")])).toMatchObject([{ content: "slow" }]);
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
