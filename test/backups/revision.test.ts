import fc from "fast-check";
import { expect, test } from "vitest";
import { revisionJump } from "../../src/resources/etcd/revision.ts";

const start = Date.UTC(2026, 0, 1);
const restored = (revision, time) => revision + revisionJump(revision, time);

test("whichever snapshots are restored in turn, etcd starts above every revision that it has served", () => {
  const anyStep = fc.record({ seconds: fc.integer({ min: 1, max: 1e6 }), rate: fc.nat(50_000), choice: fc.nat() });
  const property = fc.property(fc.array(anyStep, { minLength: 2, size: "small" }), (steps) => {
    const snapshots = [500];
    let [time, revision] = [start, 500];
    for (const { seconds, rate, choice } of steps) {
      const served = revision + seconds * rate;
      snapshots.push(served);
      time += seconds * 1000;
      revision = restored(snapshots[choice % snapshots.length], time);
      expect(revision).toBeGreaterThan(served);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a snapshot that is ahead of the clock is still raised", () => {
  const revision = restored(500, start);
  expect(restored(revision, start - 60_000)).toBe(revision + 1_000_000_000);
});
