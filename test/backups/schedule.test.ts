import fc from "fast-check";
import { expect, test } from "vitest";
import { backupAt, keyOfBackup, nameOf, seriesOf } from "../../src/resources/backups/names.ts";
import { isBackupDue, isOverdue, isSnapshotDue, surplusOf, tickOf } from "../../src/resources/backups/schedule.ts";

const settings = { seed: 1, numRuns: 200 };
const start = Date.UTC(2026, 0, 1);
const anyPeriod = fc.constantFrom(30, 60, 300, 420, 3600, 21_600);

/** The times of the backups in twenty periods. Each timer has its own phase, and only the ranks in `working` can send. */
function backupsOf(every, phases, working) {
  const [tickMs, backups] = [tickOf(every) * 1000, []];
  const ticks = phases.flatMap((phase, rank) =>
    Array.from({ length: (20 * every * 1000) / tickMs }, (_, index) => ({
      rank,
      now: start + (index + phase) * tickMs,
    })),
  );
  for (const { rank, now } of ticks.sort((a, b) => a.now - b.now))
    if (working.includes(rank) && isBackupDue({ every, now, rank, backups, uploads: [], since: start }))
      backups.push({ time: now, rank });
  return backups;
}

const anyPhases = fc.array(
  fc.nat(99).map((percent) => percent / 100),
  { minLength: 3, maxLength: 3 },
);
const gapsOf = (backups) => backups.slice(1).map(({ time }, index) => Math.round((time - backups[index].time) / 1000));

test("three control planes send one backup in each period, whatever the phases of their timers", () => {
  const property = fc.property(anyPeriod, anyPhases, (every, phases) => {
    const backups = backupsOf(every, phases, [0, 1, 2]);
    expect([backups.length, new Set(gapsOf(backups))]).toEqual([20, new Set([every])]);
  });
  fc.assert(property, settings);
});

test("the last of them still sends when the others cannot, and with periods of an hour or more none is overdue", () => {
  const property = fc.property(anyPeriod, anyPhases, (every, phases) => {
    const gaps = gapsOf(backupsOf(every, phases, [2]));
    expect(gaps.length).toBeGreaterThan(2);
    expect(every >= 3600 && isOverdue(Math.max(...gaps) * 1000, every)).toBe(false);
  });
  fc.assert(property, settings);
});

test("an upload that makes progress holds the others back, and one that has stalled does not", () => {
  const outlook = { every: 3600, now: start, rank: 1, since: 0, backups: [{ time: 0 }] };
  const isDueAfter = (minutes) => isBackupDue({ ...outlook, uploads: [{ time: start - minutes * 60_000 }] });
  expect([isDueAfter(1), isDueAfter(11)]).toEqual([false, true]);
});

test("what a wrong clock has dated in the future stops neither backups nor snapshots", () => {
  const backups = [{ time: start - 7_200_000 }, { time: start + 1e10 }];
  expect(isBackupDue({ every: 3600, now: start, rank: 0, since: start + 1e10, backups, uploads: backups })).toBe(true);
  expect(isSnapshotDue(backups, 3600, start)).toBe(true);
});

test("pruning keeps the one just sent, all that are later, and the newest of the rest up to `keep`", () => {
  const property = fc.property(fc.uniqueArray(fc.nat(50), { minLength: 1 }), fc.nat(5), (times, keep) => {
    const backups = times.map((time) => ({ time }));
    const gone = surplusOf(backups, backups[0], keep).map(({ time }) => time);
    const left = times.filter((time) => time <= times[0] && !gone.includes(time));
    expect(left.length).toBe(Math.min(Math.max(keep, 1), left.length + gone.length));
    expect(Math.max(-1, ...gone)).toBeLessThan(Math.min(...left));
  });
  fc.assert(property, settings);
});

test("a name gives back its cluster, history and time, even if the cluster's own name looks like one", () => {
  for (const cluster of ["prod", "prod-2", "a-20260101t000000z-1-1"]) {
    const series = seriesOf(cluster, "0b5e7c1a-9d3f-4e2b-8a6c-1f2e3d4c5b6a", 1_767_225_600);
    expect(backupAt("x/", keyOfBackup("x/", nameOf(series, start + 999)))).toMatchObject({ ...series, time: start });
  }
  const strays = [
    "x/prod-20261301T000000Z-a-0.tar.age",
    "x/old/prod-20260101T000000Z-a-0.tar.age",
    "x/prod-20260101T000000Z-a-0",
  ];
  expect(strays.flatMap((key) => backupAt("x/", key) ?? [])).toEqual([]);
});
