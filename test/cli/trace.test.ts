import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { chromeTrace, criticalPath, formatCriticalPath, tracing } from "../../src/cli/trace.ts";
import { run } from "../../src/clients/host/run.ts";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { tracedStep } from "../../src/trace.ts";
import { inFreshFolder } from "./program.ts";

const { at } = inFreshFolder();
const step = (subject, name, start, end) => ({ subject, name, isStep: true, start: start * 1000, end: end * 1000 });

test("the critical path takes the slowest of each stage", () => {
  const steps = [
    step("a", "join", 1, 5),
    step("b", "join", 1, 9),
    step("cluster", "observe", 0, 1),
    step("cluster", "observe", 9, 10),
    step("a", "wait", 10, 12),
  ];
  expect(criticalPath(steps).map(({ subject }) => subject)).toEqual(["cluster", "b", "cluster", "a"]);
  expect(formatCriticalPath(steps)).toBe(
    "Critical path:\n    2.0 s  observe  cluster\n    8.0 s  join     b\n    2.0 s  wait     a",
  );
});

test("spans in one row of a trace never cross, since a viewer would drop them", () => {
  const span = fc
    .tuple(fc.constantFrom("a", "b"), fc.nat(20), fc.nat(20))
    .map(([subject, start, length]) => step(subject, "x", start, start + length));
  const holds = (spans) => {
    const events = chromeTrace(spans).traceEvents.filter(({ ph }) => ph === "X");
    const cross = (a, b) =>
      a.pid === b.pid && a.tid === b.tid && a.ts < b.ts && b.ts < a.ts + a.dur && a.ts + a.dur < b.ts + b.dur;
    expect(events).toHaveLength(spans.length);
    expect(events.filter((a) => events.some((b) => cross(a, b)))).toEqual([]);
  };
  fc.assert(fc.property(fc.array(span, { maxLength: 30 }), holds), { seed: 3 });
});

test("a run that fails still leaves its trace, with each command under its node and no token", async () => {
  const work = () => tracedStep("cp", "join-node", () => run(thisMachine(), ["false", "abcdef.0123456789abcdef"]));
  await expect(tracing(at("trace.json"), work)).rejects.toThrow("failed with status 1");
  expect(JSON.parse(readFileSync(at("trace.json"), "utf8")).traceEvents).toMatchObject([
    { pid: 1, args: { name: "cp" } },
    { pid: 1, name: "join-node" },
    { pid: 1, name: expect.stringMatching(/^false (?!.*0123456789abcdef)/) },
  ]);
});

test("a trace that cannot be written stops the run before it starts", async () => {
  await expect(tracing(at("no/trace.json"), () => expect.unreachable())).rejects.toThrow("cannot write the trace");
});
