import { script, type Host } from "../clients/host/host.ts";
import { exclusively } from "../clients/host/lock.ts";
import { run } from "../clients/host/run.ts";
import { ConnectionError } from "../clients/ssh/errors.ts";
import { KeeladmError, messageOf } from "../errors.ts";
import { components, kubeadmPaths, manifestPath } from "../kubeadm/paths.ts";
import { keepNewerEtcd } from "./etcd-version.ts";
import { nodePaths } from "./paths.ts";
import { timeStamp } from "./set-aside.ts";

const kept = [
  kubeadmPaths.manifests,
  kubeadmPaths.kubeletConfig,
  kubeadmPaths.kubeletFlags,
  nodePaths.kubeadmConfig,
  nodePaths.patches,
];

export const previousManifests = `${nodePaths.previous}/manifests`;
export const previousKubeletFlags = `${nodePaths.previous}/kubeadm-flags.env`;

// A copy that is already there was left by a run that was killed. It is the last state known to work, so it stays.
const keepScript = `
[[ ! -e ${nodePaths.previous} ]] || { [[ $1 != recovery ]] || echo "$1" >${nodePaths.previous}/subject; exit 0; }
draft=${nodePaths.previous}.part
rm -rf $draft && mkdir $draft
for path in ${kept.join(" ")}; do [[ ! -e $path ]] || cp -a $path $draft/; done
ln -f "$(command -v kubelet)" $draft/ 2>/dev/null || cp -a "$(command -v kubelet)" $draft/
echo "$1" >$draft/subject
sync $draft/*
mv $draft ${nodePaths.previous}`;

const putBackScript = `
for path in ${kept.slice(1).join(" ")} "$(command -v kubelet)"; do
  old=${nodePaths.previous}/\${path##*/}
  [[ ! -e $old || $old -ef $path ]] || cp -aT --remove-destination "$old" "$path"
done`;

export type ChangeSubject = "control-plane" | "kubelet" | "recovery";

export interface Change {
  readonly subject: ChangeSubject;
  readonly make: () => Promise<void>;
  /** Makes the old files take effect, once they have been put back. */
  readonly revert: () => Promise<void>;
}

/** Marks a change as under way, and keeps the files to go back to. */
export async function beginChange(host: Host, subject: ChangeSubject): Promise<void> {
  await run(host, exclusively(script(keepScript, subject)));
}

// They may have been edited by hand.
const endScript = `
folder=${nodePaths.replaced}/${timeStamp}
for path in ${[...components.map(manifestPath), kubeadmPaths.kubeletConfig, kubeadmPaths.kubeletFlags].join(" ")}; do
  for old in ${nodePaths.previous}/{,manifests/}"\${path##*/}"; do
    [[ ! -e $old ]] || cmp --silent "$old" "$path" || { install -d -m 700 "$folder" && cp -a "$old" "$folder/"; }
  done
done
rm -rf ${nodePaths.previous}`;

/** Marks the change as over, and keeps each file that it has replaced. */
export async function endChange(host: Host): Promise<void> {
  await run(host, script(endScript));
}

/** Changes a node's kubelet or static pods, and goes back to the old ones if the new do not come up healthy. */
export async function changeOrUndo(host: Host, signal: AbortSignal, { subject, make, revert }: Change): Promise<void> {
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
