import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import type { Member } from "../../kubeadm/node-configuration.ts";
import { componentsButEtcd, kubeadmPaths } from "../../kubeadm/paths.ts";
import { units } from "../../node/paths.ts";
import { copyEtcdAside } from "../../node/set-aside.ts";
import { startStaticPods, stopStaticPods } from "../../node/static-pods.ts";
import { beginChange, endChange, previousManifests } from "../../node/undo.ts";
import type { NewHistory } from "../../state/generations.ts";
import type { Timeout } from "../../wait.ts";
import { liftFence } from "../etcd/fence.ts";
import { restoredSnapshotPath, restoreSnapshot } from "../etcd/restore-snapshot.ts";

// etcd's own folder is kept whole, as the way back.
const keepScript = `
${copyEtcdAside("recovery")}
cp ${kubeadmPaths.etcdData}/member/snap/db ${restoredSnapshotPath}`;

/**
 * Restores the member's own database as a new cluster of one. `--force-new-cluster` would keep the cluster's id and its
 * revision, though the lost members may have served later ones.
 */
export async function rebuildAsOnlyMember(
  host: Host,
  member: Member,
  history: NewHistory,
  timeout: Timeout,
): Promise<void> {
  await liftFence(host);
  await beginChange(host, "recovery");
  await stopStaticPods(host, componentsButEtcd, timeout, { force: true });
  await stopStaticPods(host, ["etcd"], timeout);
  await run(host, exclusively(script(keepScript)));
  // Only a snapshot that was streamed from etcd ends in a checksum.
  await restoreSnapshot(host, member, [member], history, "--skip-hash-check");
  await resumeServing(host, timeout);
}

/** Starts the control plane on its rebuilt etcd. */
export async function resumeServing(host: Host, timeout: Timeout): Promise<void> {
  const needed = ["containerd", "kubelet", units.balancer, units.agent];
  await run(host, exclusively(["systemctl", "enable", "--quiet", "--now", ...needed]));
  await startStaticPods(host, ["etcd"], previousManifests, timeout);
  await startStaticPods(host, componentsButEtcd, previousManifests, timeout);
  await endChange(host);
}
