// Records in their first versions, as the first release wrote them.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../../src/clients/host/files.ts";
import { parseFacts } from "../../src/node/facts.ts";
import { hostProbes } from "../../src/resources/probes.ts";
import { withBackup } from "../../src/resources/recovery/backup-file.ts";
import { restoreProblems } from "../../src/resources/recovery/restore.ts";
import { decodePoolDocument } from "../../src/resources/self-join/pool-document.ts";
import { olderCluster } from "../model/runs.ts";

test("a backup with no list of files is opened, and can be restored", async () => {
  const world = await olderCluster(1, 0);
  const { uid: clusterUid, configuration } = world.record;
  const manifest = { clusterUid, clusterName: "prod", createdAt: "2026-01-01T00:00:00Z", configuration, members: [] };
  const keys = [
    "ca.crt",
    "ca.key",
    "front-proxy-ca.crt",
    "front-proxy-ca.key",
    "etcd/ca.crt",
    "etcd/ca.key",
    "sa.key",
    "sa.pub",
  ];
  const members = [
    ["manifest.json", JSON.stringify({ formatVersion: 1, ...manifest })],
    ...keys.map((name) => [`pki/${name}`, name]),
    ["snapshot.db", "data"],
  ];
  members.push(["SHA256SUMS", members.map(([name, text]) => `${sha256(text)}  ${name}\n`).join("")]);
  const folder = mkdtempSync(join(tmpdir(), "keeladm-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of members) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  execFileSync("tar", ["-cf", "backup", ...members.map(([name]) => name)], { cwd: folder });

  const opened = await withBackup({}, join(folder, "backup"), async (backup) => backup.manifest);
  expect(opened).toEqual(JSON.parse(JSON.stringify(manifest)));
  world.wipe("cp-1");
  expect(restoreProblems(world.observe(), opened)).toEqual([]);
});

test("a list of founders with no generation is read", () => {
  const founders = [{ name: "cp-1", address: "192.0.2.11" }];
  const output = `\0founding\0${JSON.stringify({ formatVersion: 1, founders })}\0end`;
  expect(parseFacts(output, hostProbes, { asked: 0, answered: 0 }, "cp-1").founding).toEqual({ founders });
});

test("a node that still has its pool's first document waits as before, and leaves its firewall and its pods alone", () => {
  expect(decodePoolDocument(JSON.stringify({ formatVersion: 1, revision: "ab" }), "pool.json")).toEqual({
    revision: "ab",
    enforcePolicies: false,
    blockMetadata: false,
    os: { firewall: "leave" },
    timeouts: { component: 180, drain: 300 },
  });
});
