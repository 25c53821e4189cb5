import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { foundingFlags, peerUrl, type Member } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { printProcessId } from "../../node/components.ts";
import { nodePaths } from "../../node/paths.ts";
import { restorerPath } from "./restorer.ts";

const etcdPki = `${kubeadmPaths.pki}/etcd`;

/** Installed on control planes, for their timer and for `apply` alike. */
export const snapshotScript = `#!/bin/bash
# snapshot KIND KEEP: saves etcd as KIND-TIME.db, keeps the newest KEEP of that kind, and prints the new one's path.
set -euo pipefail
umask 077
# Any user can listen on the port while etcd is away, and must not get a program run as root for it.
etcd=$(${printProcessId("etcd")}) && [[ -O /proc/$etcd ]] || { echo "etcd does not run here" >&2; exit 1; }
mkdir -p ${nodePaths.snapshots} && cd ${nodePaths.snapshots}
file=$PWD/$1-$(date -u +%Y%m%dT%H%M%SZ).db
trap 'rm -f "$file.part"' EXIT
# In an IPv6 cluster it does not listen on 127.0.0.1.
endpoint=$(grep -zoP -m1 '^--listen-client-urls=\\K[^,]+' "/proc/$etcd/cmdline" | tr -d '\\0')
# The running member's own client is always of the right version, and needs nothing mounted or started.
"/proc/$etcd/root/usr/local/bin/etcdctl" --endpoints "$endpoint" \\
  --cacert ${etcdPki}/ca.crt --cert ${etcdPki}/healthcheck-client.crt --key ${etcdPki}/healthcheck-client.key \\
  snapshot save "$file" >&2
printf '%s\\n' "$1"-*.db | head -n "-$2" | xargs -r rm --
echo "$file"
`;

export async function saveSnapshot(host: Host, kind: string, keep: number): Promise<string> {
  return (await run(host, [nodePaths.snapshotScript, kind, `${keep}`])).trim();
}

export const restoredSnapshotPath = `${nodePaths.state}/restore.db`;

// Clients remember revisions that the snapshot has not reached. The jump makes their watches fail, so they list anew.
const revisionJump = 1_000_000_000;

const restoreScript = `
data=${nodePaths.state}/restored
rm -rf "$data"
${restorerPath} snapshot restore ${restoredSnapshotPath} --data-dir "$data" --bump-revision ${revisionJump} --mark-compacted "$@" </dev/null
install -d -m 700 ${kubeadmPaths.etcdData}
rm -rf ${kubeadmPaths.etcdData}/member
mv "$data/member" ${kubeadmPaths.etcdData}/
rm -rf "$data" ${restoredSnapshotPath}`;

/**
 * Turns the snapshot at `restoredSnapshotPath` into the data of one of `founders`. A new token gives the cluster a new
 * id, so that an old member which comes back is turned away.
 */
export async function restoreSnapshot(
  host: Host,
  member: Member,
  founders: readonly Member[],
  token: string,
  ...flags: string[]
): Promise<void> {
  const identity = [
    `--name=${member.name}`,
    `--initial-advertise-peer-urls=${peerUrl(member.address)}`,
    ...foundingFlags(founders, token),
  ];
  await run(host, exclusively(script(restoreScript, ...identity, ...flags)));
}
