import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { attempt, run } from "../../../src/clients/host/run.ts";
import { startProcess } from "../../../src/clients/host/this-machine.ts";
import { Sessions } from "../../../src/clients/ssh/sessions.ts";

/** Each session is a process here. Its first command has run, so that its spares are open. */
async function withSpares(count, env = {}) {
  const [closing, open] = [new AbortController(), new Set<any>()];
  const seen = { most: 0, programs: [] };
  const sessions = new Sessions((argv) => {
    const session = startProcess(argv, { signal: closing.signal, env });
    const closed = () => open.delete(session);
    session.exited.then(closed, closed);
    seen.most = Math.max(seen.most, open.add(session).size);
    seen.programs.push(argv[0]);
    return session;
  });
  onTestFinished(() => closing.abort());
  sessions.keepSpares(count);
  const host = { label: "host", start: (argv) => sessions.start(argv) };
  await run(host, ["true"]);
  return { host, open, seen };
}

describe.runIf(process.platform === "linux")("a session that was opened ahead", () => {
  test("gives a command any arguments and input as they are", async () => {
    const { host, seen } = await withSpares(2);
    const unit = fc.constantFrom(..."'\"\\$` \n;*=~#!&|aé密".split(""));
    const property = fc.asyncProperty(fc.array(fc.string({ unit })), fc.string({ unit }), async (args, text) => {
      const input = `\0${text}`;
      const result = await attempt(
        host,
        ["sh", "-c", 'for a; do printf "%s\\0" "$a"; done; cat; exit 7', "-", ...args],
        { input },
      );
      expect(result).toEqual({ status: 7, stdout: args.map((each) => `${each}\0`).join("") + input, stderr: "" });
    });
    await fc.assert(property, { seed: 1, numRuns: 30 });
    expect(seen.programs).not.toContain("sh");
  });

  test("reads no start-up file of the login's", async () => {
    const { host } = await withSpares(1, { BASH_ENV: "/etc/passwd" });
    expect(await attempt(host, ["echo", "hello"])).toEqual({ status: 0, stdout: "hello\n", stderr: "" });
  });

  test("counts towards what sshd allows", async () => {
    const { host, seen } = await withSpares(3);
    await Promise.all(Array.from({ length: 30 }, () => run(host, ["true"])));
    expect(seen.most).toBe(8);
  });

  test("runs no line that was cut short, and is not used once it has ended", async () => {
    const { host, open } = await withSpares(1);
    const [spare] = open;
    spare.stdin.end("true");
    expect(await spare.exited).toBe(1);
    expect(await run(host, ["echo", "hello"])).toBe("hello\n");
  });
});
