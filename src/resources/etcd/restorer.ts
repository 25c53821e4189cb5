import type { Source } from "../../artifacts/source.ts";
import { upload } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { ConnectionError } from "../../clients/ssh/errors.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { etcdVersionIn } from "../../kubeadm/images.ts";
import { manifestPath } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { previousManifests } from "../../node/undo.ts";

/** After `provideRestorer`, a program with `snapshot restore`. Its folder, unlike `/var`, is never mounted `noexec`. */
export const restorerPath = `${nodePaths.versions}/.etcdutl`;

// A shell function: `take PROGRAM VERSION` keeps the program if it is of that line of etcd and can bump a revision.
const take = `take() {
  [[ $("$1" version 2>&1) == *"version: \${2%.*}."* && $("$1" snapshot restore --help 2>&1) == *--bump-revision* ]] || return
  [[ $1 -ef ${restorerPath} ]] || install -D "$1" ${restorerPath}
} </dev/null`;

// The data is for the etcd that a manifest names, which is behind kubeadm's in the middle of an upgrade. The image's
// programs run straight from its files, since a container would need devices that a local host lacks.
const findScript = `
${take}
image=$(grep -shoP -m1 '^ *(- )?image: \\K\\S+' ${previousManifests}/etcd.yaml ${manifestPath("etcd")} || true)
[[ $image ]] || image=$(kubeadm config images list --config ${nodePaths.kubeadmConfig} | grep '/etcd:')
image=\${image%%$'\\n'*} root=$(mktemp -d)
trap 'ctr --namespace k8s.io images unmount --rm "$root" &>/dev/null || true; rmdir "$root"' EXIT
ctr --namespace k8s.io images mount "$image" "$root" >/dev/null
version=$("$root/usr/local/bin/etcd" --version | sed -n 's/^etcd Version: //p')
for program in "$root"/usr/local/bin/{etcdutl,etcdctl} ${restorerPath} $(command -v etcdutl); do
  if take "$program" "$version"; then exit; fi
done
echo "$version"`;

const checkScript = `
${take}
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
