import type { Source } from "../../artifacts/source.ts";
import { upload } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { ConnectionError } from "../../clients/ssh/errors.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { etcdVersionIn } from "../../kubeadm/images.ts";
import { manifestPath } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { previousManifests } from "../../node/undo.ts";
import findText from "./find-restorer.sh";
import takeText from "./take-restorer.sh";

/** After `provideRestorer`, a program with `snapshot restore`. Its folder, unlike `/var`, is never mounted `noexec`. */
export const restorerPath = `${nodePaths.versions}/.etcdutl`;

const takeFunction = shell(takeText, { restorer: restorerPath });

const findScript = shell(
  findText,
  {
    etcd_manifests: [`${previousManifests}/etcd.yaml`, manifestPath("etcd")],
    kubeadm_config: nodePaths.kubeadmConfig,
    restorer: restorerPath,
  },
  takeFunction,
);

const checkScript = `
${takeFunction}
take ${restorerPath} "$1" || { echo "it was sent $(${restorerPath} version 2>&1 | sed -n 1p)" >&2; exit 1; }`;

/**
 * Gives a control plane that has etcd's image the tool that restores a snapshot. Some of the Kubernetes project's images
 * lack etcdutl, and from 3.6 on etcdctl cannot restore; only then is `source` asked. Call it before anything is stopped.
 */
export async function provideRestorer(host: Host, source: () => Promise<Source>): Promise<void> {
  const [lacking] = lines(await run(host, script(findScript)));
  if (lacking === undefined) return;
  try {
    await upload(host, await (await source()).etcdutl(etcdVersionIn(lacking) ?? lacking), restorerPath, 0o755);
    await run(host, script(checkScript, lacking));
  } catch (cause) {
    if (cause instanceof ConnectionError) throw cause;
    throw new KeeladmError(`it lacks the etcdutl of etcd ${lacking}: ${messageOf(cause)}`, {
      cause,
      hint: cause instanceof KeeladmError ? cause.hint : undefined,
    });
  }
}
