import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { clusterConfiguration } from "../../src/kubeadm/cluster-configuration.ts";
import { backupMembers } from "../../src/resources/etcd/snapshot-manifest.ts";
import { withBackup } from "../../src/resources/recovery/backup-file.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { encodeRecord } from "../../src/stored.ts";
import { temporaryFolder } from "../temporary-folder.ts";

const cluster = parseCluster(`apiVersion: keeladm/v1
kind: Cluster
metadata: { name: prod }
spec:
  kubernetes: { version: 1.34.3 }
  pools: [{ name: control, role: control-plane, hosts: [192.0.2.11] }]
`);
const manifest = { configuration: clusterConfiguration(cluster), files: [{ path: "/etc/audit.yaml" }] };

/** Packed by the tar program, as on a control plane, with a stray file. `change` is shell, run once the checksums are taken. */
function backupAfter(change) {
  const folder = temporaryFolder();
  for (const name of backupMembers(manifest)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), name === "manifest.json" ? encodeRecord(manifest, 2) : name);
  }
  const pack = `sha256sum "$@" >SHA256SUMS; echo >stray; ${change}; tar -cf backup *`;
  execFileSync("sh", ["-ec", pack, "sh", ...backupMembers(manifest)], { cwd: folder });
  return join(folder, "backup");
}

test("a backup's own members are unpacked in a private folder, for as long as it is used", async () => {
  const used = await withBackup({}, backupAfter("true"), async ({ folder }) => {
    expect(statSync(folder).mode & 0o777).toBe(0o700);
    expect(readdirSync(folder).sort()).toEqual(["SHA256SUMS", "files", "manifest.json", "pki", "snapshot.db"]);
    expect(readFileSync(join(folder, "pki/etcd/ca.key"), "utf8")).toBe("pki/etcd/ca.key");
    return folder;
  });
  expect(existsSync(used)).toBe(false);
});

test.each([
  ["echo more >>files/0", "the checksum of files/0 is wrong"],
  ["rm pki/sa.key", "does not hold pki/sa.key"],
  ["mv snapshot.db real && ln -s real snapshot.db", "does not hold snapshot.db as a file"],
  [`rm SHA256SUMS && echo '{"formatVersion": 3}' >manifest.json`, "from a newer keeladm"],
])("it is refused after `%s`", async (change, message) => {
  await expect(withBackup({}, backupAfter(change), async () => {})).rejects.toMatchObject({
    exitStatus: 4,
    message: expect.stringContaining(message),
  });
});

test("one that its owner has compressed opens too", async () => {
  const path = backupAfter("true");
  execFileSync("gzip", [path]);
  const read = async ({ folder }) => readFileSync(join(folder, "snapshot.db"), "utf8");
  expect(await withBackup({}, `${path}.gz`, read)).toBe("snapshot.db");
});

test.each([[0], [300], [5000]])("one that is cut off after %i bytes is refused", async (bytes) => {
  const path = backupAfter("true");
  truncateSync(path, bytes);
  await expect(withBackup({}, path, async () => {})).rejects.toMatchObject({ exitStatus: 4 });
});

test("an interruption is not taken for damage", async () => {
  const signal = AbortSignal.abort();
  await expect(withBackup({ signal }, backupAfter("true"), async () => {})).rejects.toBe(signal.reason);
});
