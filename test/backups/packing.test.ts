import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { expect, test } from "vitest";
import { encrypted } from "../../src/clients/age.ts";
import { script } from "../../src/clients/host/host.ts";
import { run } from "../../src/clients/host/run.ts";
import { shell } from "../../src/clients/host/shell.ts";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { KeeladmError } from "../../src/errors.ts";
import { clusterConfiguration } from "../../src/kubeadm/cluster-configuration.ts";
import finishText from "../../src/resources/etcd/snapshot-finish.sh";
import { keyMembers } from "../../src/resources/etcd/snapshot-manifest.ts";
import { packBackup } from "../../src/resources/etcd/snapshot-packing.ts";
import { takeSnapshot, takeWholeSnapshot } from "../../src/resources/etcd/snapshot-taking.ts";
import { withBackup } from "../../src/resources/recovery/backup-file.ts";
import { encodeRecord } from "../../src/stored.ts";
import { podWith } from "../model/histories.ts";
import { clusterOf } from "../model/world.ts";
import { temporaryFolder } from "../temporary-folder.ts";

const configuration = clusterConfiguration(
  clusterOf({ controlPlanes: ["cp-1"], workers: [], kubernetes: { version: "1.34.3" } }),
);
const manifest = { createdAt: "2026-01-01T00:00:00Z", configuration, files: [{ path: "/etc/audit.yaml" }] };
const keys = { manifest, contents: keyMembers(manifest).map((name) => Buffer.from(name)) };
const withTrailer = (data) => Buffer.concat([data, createHash("sha256").update(data).digest()]);

function packed(snapshot) {
  const path = join(temporaryFolder(), "any.db");
  writeFileSync(path, snapshot);
  return packBackup(thisMachine(), { path, keys });
}

const sourceOf = (content, bytes = content.length) => ({ name: "it", bytes, open: () => Readable.from([content]) });
const snapshotIn = async ({ folder }) => readFileSync(join(folder, "snapshot.db"));

// etcd's checksum may lie in one chunk of the stream, or across two.
test.each([4096, 65_536 - 16, 65_536, 300_000])(
  "a snapshot of %i bytes is packed for tar and sha256sum",
  async (size) => {
    const [snapshot, cwd] = [withTrailer(randomBytes(size)), temporaryFolder()];
    const input = await buffer(packed(snapshot));
    execFileSync("sh", ["-ec", "tar -x && sha256sum --check SHA256SUMS"], { cwd, input });
    expect(readFileSync(join(cwd, "pki/etcd/ca.key"), "utf8")).toBe("pki/etcd/ca.key");
    expect((await withBackup({}, sourceOf(input), snapshotIn)).equals(snapshot)).toBe(true);
  },
);

test("a snapshot that has rotted on its disk, or was cut off, makes no backup", async () => {
  const snapshot = withTrailer(randomBytes(4096));
  for (const damaged of [Buffer.from(snapshot).fill(0, 10, 20), snapshot.subarray(0, 2048), ""])
    await expect(buffer(packed(damaged))).rejects.toThrow("is damaged");
});

test("an encrypted backup opens with its key, and is refused if it was changed or cut off", async () => {
  const [identity, snapshot] = [await generateX25519Identity(), withTrailer(randomBytes(200_000))];
  const whole = await buffer(await encrypted(packed(snapshot), [await identityToRecipient(identity)]));
  const open = (content) => withBackup({ identities: [identity] }, sourceOf(content), snapshotIn);
  expect((await open(whole)).equals(snapshot)).toBe(true);
  for (const damaged of [Buffer.from(whole).fill(0, 90_000, 90_010), whole.subarray(0, -1), whole.subarray(0, 50)])
    await expect(open(damaged)).rejects.toMatchObject({ exitStatus: 4, message: expect.stringContaining("damaged") });
});

test("neither a disk that is too small nor a link that breaks is taken for damage", async () => {
  await expect(withBackup({}, sourceOf("", 2 ** 60), snapshotIn)).rejects.toMatchObject({
    hint: expect.stringContaining("TMPDIR"),
  });
  async function* open() {
    yield (await buffer(packed(withTrailer(randomBytes(4096))))).subarray(0, 3000);
    throw new KeeladmError("the link broke");
  }
  await expect(withBackup({}, { name: "it", bytes: 0, open }, snapshotIn)).rejects.toMatchObject({
    exitStatus: 1,
    message: "the link broke",
  });
});

test("a host keeps the newest of a kind with their keys, and the new one even if its clock went back", async () => {
  const folder = temporaryFolder();
  const name = (kind, year) => `${kind}-${year}0101T000000Z`;
  const old = [...[2020, 2021, 2022, 2030].map((year) => name("scheduled", year)), name("before-upgrade", 2019)];
  for (const each of [...old, name("scheduled", 2023)]) mkdirSync(join(folder, `${each}.keys`));
  for (const each of [...old, `${name("scheduled", 2023)}.keys/draft`]) writeFileSync(join(folder, `${each}.db`), "");
  await run(
    thisMachine(),
    script(shell(finishText, { draft_name: "draft.db" }), join(folder, `${name("scheduled", 2023)}.db`), "2"),
  );
  const left = [old[4], ...[2022, 2023, 2030].map((year) => name("scheduled", year))];
  expect(readdirSync(folder).sort()).toEqual(left.flatMap((each) => [`${each}.db`, `${each}.keys`]));
});

/** A control plane whose keys are rotated during each of its first `rotations` snapshots. */
function rotatingHost(rotations) {
  const host = { label: "cp-1", taken: 0, discarded: 0 };
  const answerTo = (argv) => {
    const [text = "", , ...args] = argv.slice(argv.indexOf("-c") + 1);
    if (argv[0] === "rm") host.discarded++;
    if (text.includes("Takes a snapshot")) return `/snapshots/any-2026010${++host.taken}T000000Z.db`;
    const key = `600 ${btoa(`key ${Math.min(host.taken, rotations)}`)}`;
    if (text.includes("Reads files")) return args.map((path) => (path.includes("/pki/") ? key : "")).join("\n");
    const records = ["identity", encodeRecord({}), "record", encodeRecord({ controlPlane: configuration })];
    return text.includes("machineId") ? `\0${records.join("\0")}` : `${podWith()}\0`.repeat(4);
  };
  const start = async (argv) => {
    const [stdout, stderr] = [answerTo(argv), ""].map((text) => Readable.from([Buffer.from(text)]));
    return { stdin: new PassThrough().resume(), stdout, stderr, exited: Promise.resolve(0) };
  };
  return Object.assign(host, { start });
}

test("a snapshot during which the keys change is taken again, and is never paired with the wrong ones", async () => {
  const [once, request] = [rotatingHost(1), { members: [], kind: "any", keep: 1 }];
  const snapshot = await takeWholeSnapshot(once, request);
  expect([once.taken, once.discarded, String(snapshot.keys.contents[0])]).toEqual([2, 1, "key 1"]);
  expect(snapshot.keys.manifest.createdAt).toBe("2026-01-02T00:00:00.000Z");
  await expect(takeWholeSnapshot(rotatingHost(9), request)).rejects.toThrow("keys changed");
  expect((await takeSnapshot(rotatingHost(9), request)).keys).toBeInstanceOf(KeeladmError);
});
