import fc from "fast-check";
import { expect, test } from "vitest";
import { createFakeTimePlugin } from "../../src/faketime/plugin.ts";
import { parseTime } from "../../src/faketime/time-value.ts";
import { difference } from "../../src/faketime/webhook/json-patch.ts";
import { review } from "../../src/faketime/webhook/review.ts";
import { applied, excludeKey, podWith, processKey, reviewOf, timeKey, variablesOf } from "./support/reviews.ts";

const plugins = [createFakeTimePlugin({ initImage: "init:1", programs: { preload: "p", shift: "s" } })];
const verdictOn = (pod) => review(JSON.stringify(reviewOf(pod)), { plugins, seconds: 8, onFailure: () => {} });
const admitted = async (pod) => applied(pod, JSON.parse(JSON.stringify((await verdictOn(pod)).patch ?? [])));
const tomorrow = { [timeKey]: "+1d" };

test.each([
  ["86400", 86_400],
  ["-90", -90],
  ["1.5", 1.5],
  ["+1y", 365 * 86_400],
  ["+1w", 7 * 86_400],
  ["-7h20m40s", -26_440],
  [" +3h 40s\n", 10_840],
])("%j is an offset", (text, seconds) => {
  expect(parseTime(text)).toEqual({ kind: "offset", milliseconds: seconds * 1000, rate: 1 });
});

test.each(["2030-01-31 23:59:00", "2030-01-31T23:59:00Z", "2030-02-01T00:59:00.000+01:00", "@2030-01-31 23:59"])(
  "%j is a date, which a rate may follow",
  (text) => {
    expect(parseTime(`${text} x10`)).toEqual({ kind: "date", milliseconds: Date.UTC(2030, 0, 31, 23, 59), rate: 10 });
  },
);

test.each([
  ["+banana", "-7h20m40s"],
  ["", "is not a time"],
  ["2030-02-30 00:00:00", "is not a time"],
  ["+0 x0", "x0.001 to x1000000"],
  ["1970-01-01", "1980 to 2261"],
])("%j denies the pod", async (text, advice) => {
  expect(await verdictOn(podWith({ [timeKey]: text }))).toMatchObject({
    result: "denied",
    message: expect.stringContaining(advice),
  });
});

test("init containers are covered, one can be left out, and the user's own LD_PRELOAD is kept", async () => {
  const containers = [{ name: "main", env: [{ name: "LD_PRELOAD", value: "/mine.so" }] }, { name: "proxy" }];
  const { spec } = await admitted(
    podWith({ ...tomorrow, [excludeKey]: "proxy" }, { containers, initContainers: [{ name: "first" }] }),
  );
  expect([...spec.initContainers, ...spec.containers].map((each) => [each.name, variablesOf(each).LD_PRELOAD])).toEqual(
    [
      ["keeladm-faketime", undefined],
      ["first", "/keeladm-faketime/preload.so"],
      ["main", "/mine.so:/keeladm-faketime/preload.so"],
      ["proxy", undefined],
    ],
  );
});

test("process-name warns only where it needs the sidecar", async () => {
  const named = { ...tomorrow, [processKey]: "server" };
  expect((await verdictOn(podWith(named))).warnings[0]).toContain("SYS_PTRACE");
  expect((await verdictOn(podWith(named, { containers: [{ name: "main", command: ["server"] }] }))).warnings).toEqual(
    [],
  );
});

test("a pod for a platform that cannot be shifted is told so", async () => {
  const { message } = await verdictOn(podWith(tomorrow, { nodeSelector: { "kubernetes.io/arch": "arm64" } }));
  expect(message).toContain("only on linux/amd64");
});

test("a second pass changes nothing", async () => {
  const env = fc.constantFrom([], [{ name: "LD_PRELOAD", value: "/a.so" }], [{ name: "LD_PRELOAD", valueFrom: {} }]);
  const container = (name) =>
    fc.record({ name: fc.constant(name), env, command: fc.constant(["run"]) }, { requiredKeys: ["name"] });
  const spec = fc.record(
    { containers: fc.tuple(container("a"), container("b")), initContainers: fc.tuple(container("c")) },
    { requiredKeys: ["containers"] },
  );
  const notes = fc.record(
    {
      [timeKey]: fc.constantFrom("+1d", "2031-01-01", "x5"),
      [processKey]: fc.constantFrom("", "a,$b"),
      [excludeKey]: fc.constant("b"),
    },
    { requiredKeys: [timeKey] },
  );
  await fc.assert(
    fc.asyncProperty(notes, spec, async (annotations, parts) => {
      const pod = podWith(annotations, parts);
      expect((await verdictOn(pod)).result).toBe("patched");
      expect((await verdictOn(await admitted(pod))).result).toBe("unchanged");
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("a patch turns any value into any other", () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, 1, "a", "b"),
      fc.array(tie("value"), { maxLength: 4 }),
      fc.dictionary(fc.constantFrom("name", "a/b", "~c", ""), tie("value"), { noNullPrototype: true }),
    ),
  }));
  fc.assert(
    fc.property(value, value, (before, after) => {
      expect(applied(before, difference(before, after))).toEqual(after);
    }),
    { seed: 1, numRuns: 2000 },
  );
});
