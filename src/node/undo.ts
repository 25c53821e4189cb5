import { script, type Host } from "../clients/host/host.ts";
import { exclusively } from "../clients/host/lock.ts";
import { run } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { ConnectionError } from "../clients/ssh/errors.ts";
import { KeeladmError, messageOf } from "../errors.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { baselineFiles } from "./baseline.ts";
import { keepNewerEtcd } from "./etcd-version.ts";
import { nodePaths } from "./paths.ts";
import keepText from "./scripts/begin-change.sh";
import endText from "./scripts/end-change.sh";
import putBackText from "./scripts/undo-change.sh";
import { timeFormat } from "./set-aside.ts";

const kept = [
  kubeadmPaths.manifests,
  kubeadmPaths.kubeletConfig,
  kubeadmPaths.kubeletFlags,
  nodePaths.kubeadmConfig,
  nodePaths.patches,
];

export const previousManifests = `${nodePaths.previous}/manifests`;
export const previousKubeletFlags = `${nodePaths.previous}/kubeadm-flags.env`;

const keepScript = shell(keepText, { previous_dir: nodePaths.previous, kept_paths: kept });

const putBackScript = shell(putBackText, { previous_dir: nodePaths.previous, kept_paths: kept.slice(1) });

export type ChangeSubject = "control-plane" | "kubelet" | "recovery" | "restart";

export interface UndoableChange {
  readonly subject: ChangeSubject;
  readonly make: () => Promise<void>;
  /** Makes the old files take effect, once they have been put back. */
  readonly revert: () => Promise<void>;
}

/** Marks a change as under way, and keeps the files to go back to. */
export async function beginChange(host: Host, subject: ChangeSubject): Promise<void> {
  await run(host, exclusively(script(keepScript, subject)));
}

const endScript = shell(endText, {
  previous_dir: nodePaths.previous,
  replaced_dir: nodePaths.replaced,
  time_format: timeFormat,
  changeable_paths: baselineFiles,
});

/** Marks the change as over, and keeps each file that it has replaced. */
export async function endChange(host: Host): Promise<void> {
  await run(host, script(endScript));
}

/** Changes a node's kubelet or static pods, and goes back to the old ones if the new do not come up healthy. */
export async function changeOrUndo(
  host: Host,
  signal: AbortSignal,
  { subject, make, revert }: UndoableChange,
): Promise<void> {
  await beginChange(host, subject);
  try {
    await make();
  } catch (error) {
    if (signal.aborted || error instanceof ConnectionError) throw error;
    await run(host, exclusively(script(putBackScript)));
    const newEtcdStays = await keepNewerEtcd(host);
    await revert().catch((second: unknown) => {
      throw new KeeladmError(
        `${messageOf(error)}\nThe old configuration was put back, and failed too: ${messageOf(second)}`,
        { cause: error },
      );
    });
    await endChange(host);
    throw new KeeladmError(messageOf(error), {
      cause: error,
      hint: `Its old configuration is back and running${newEtcdStays ? ", but for etcd, whose new version has opened the data" : ""}. Correct the file and apply again.`,
    });
  }
  await endChange(host);
}
