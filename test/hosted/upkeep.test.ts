import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { SnapshotFolder } from "../../src/agent/hosted/snapshot-folder.ts";
import { hostedObjects, leftOverObjects } from "../../src/resources/hosted/deploy.ts";
import { movedWorkers, perhapsMovedMachines } from "../../src/resources/hosted/moved.ts";
import { wantedObjects } from "../../src/resources/hosted/objects/wanted.ts";
import { desired, hostedState } from "./states.ts";

function volume() {
  const folder = mkdtempSync(join(tmpdir(), "keeladm-snapshots-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const days = () => readdirSync(folder).map((name) => name.replace(/197001|T.*/g, ""));
  /** `room` is how many files fit. */
  function save(kind, day, { keep = 8, room = Infinity } = {}) {
    async function* content() {
      yield Buffer.from("data");
      if (days().filter((name) => !name.endsWith(".part")).length >= room)
        throw Object.assign(new Error("full"), { code: "ENOSPC" });
    }
    return new SnapshotFolder(folder).save(
      { kind, time: (day - 1) * 86_400_000, keep },
      async () => content(),
      () => {},
    );
  }
  return { save, days };
}

test("each kind of snapshot keeps its own newest", async () => {
  const { save, days } = volume();
  await save("before-upgrade", 1);
  for (const day of [2, 3, 4]) await save("scheduled", day, { keep: 2 });
  expect(days()).toEqual(["before-upgrade-01", "scheduled-03", "scheduled-04"]);
});

test("on a full volume the oldest scheduled ones make room, but never the last", async () => {
  const { save, days } = volume();
  for (const day of [1, 2, 3, 4]) await save("scheduled", day);
  await save("before-upgrade", 5, { room: 3 });
  expect(days()).toEqual(["before-upgrade-05", "scheduled-03", "scheduled-04"]);
  await expect(save("scheduled", 6, { room: 1 })).rejects.toThrow("full");
  expect(days()).toEqual(["before-upgrade-05", "scheduled-04"]);
});

test("a run that cannot read the keys for S3 leaves the upkeep as it is", () => {
  const sending = { ...desired, backups: { access: { endpoint: "https://s3.example.com", bucket: "b" }, prefix: "" } };
  const state = hostedState({}, { objects: wantedObjects(hostedState(), sending) });
  const kindsWith = (backups) =>
    [hostedObjects({ ...desired, backups }, "upkeep"), leftOverObjects({ ...desired, backups })]
      .flatMap(({ diff }) => diff(state).changes ?? [])
      .map(({ kind }) => kind);
  expect(kindsWith({ unreadable: "KEY is not set" })).toEqual([]);
  expect(kindsWith(undefined)).toEqual(["write-objects", "delete-objects"]);
});

test("a stopped cluster deletes no cloud machine that has moved on, or may have, whether or not the file asks for it", () => {
  const machine = { provider: "openstack", state: "running" };
  const nodes = [
    { name: "moved", machine, facts: { announcedGeneration: 5 } },
    { name: "silent", machine },
    { name: "own", machine, facts: {} },
  ];
  const refusedWith = (replicas) => {
    const hosting = {
      store: { keys: {}, record: hostedState().record },
      objects: [{ kind: "StatefulSet", spec: { replicas } }],
    };
    const state = { ...hostedState({}, hosting), nodes };
    return [movedWorkers, perhapsMovedMachines].flatMap(({ diff }) => diff(state).problems).map(({ host }) => host);
  };
  expect([refusedWith(0), refusedWith(3)]).toEqual([["moved", "silent"], ["moved"]]);
});
