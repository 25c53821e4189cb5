import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { componentsButEtcd, kubeadmPaths, sharedKeyNames } from "../../kubeadm/paths.ts";
import { restartComponents } from "../../node/components.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Timeout } from "../../wait.ts";

/** Without these kubeadm renews nothing, and still reports success. */
export const authorityKeys: readonly string[] = sharedKeyNames
  .filter((name) => name.endsWith("ca.key"))
  .map((name) => `${kubeadmPaths.pki}/${name}`);

const renewScript = `
for key in ${authorityKeys.join(" ")}; do
  [[ -e $key ]] || { echo "$key is missing; an external CA's certificates are renewed by its owner" >&2; exit 1; }
done
touch ${nodePaths.restartDue}
kubeadm certs renew all --config ${nodePaths.kubeadmConfig}`;

export async function issueCertificates(host: Host): Promise<void> {
  await run(host, exclusively(script(renewScript)));
}

/** etcd reads its certificates for each new connection. So it keeps running, and no leader changes. */
export async function restartForCertificates(host: Host, timeout: Timeout): Promise<void> {
  await restartComponents(host, componentsButEtcd, timeout);
  await run(host, ["rm", "-f", nodePaths.restartDue]);
}

// kubeadm keeps a certificate that exists, so it works on a copy of the folder from which these are missing.
const renameScript = `
copy=${nodePaths.runtime}/pki
rm -rf $copy && install -d -m 700 ${nodePaths.runtime} && cp -a ${kubeadmPaths.pki} $copy
trap 'rm -rf $copy' EXIT
for name in apiserver etcd/server etcd/peer; do
  rm -f $copy/$name.{crt,key}
  unshare --mount sh -c "mount --bind $copy ${kubeadmPaths.pki} && kubeadm init phase certs \${name/\\//-} --config ${nodePaths.kubeadmConfig}"
  for file in $name.{key,crt}; do cp -a $copy/$file ${kubeadmPaths.pki}/$file.new; done
  for file in $name.{key,crt}; do mv ${kubeadmPaths.pki}/$file{.new,}; done
done`;

/** Makes the serving certificates anew, with the names that the configuration now has. Their servers load them as they run. */
export async function reissueServingCertificates(host: Host): Promise<void> {
  await run(host, exclusively(script(renameScript)));
}
