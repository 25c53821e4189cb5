import { readTextFile, writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { certificatesIn } from "../../clients/kube/certificates.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { awaitHealthy } from "../../node/components.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { waitUntilClear, type Timeout } from "../../wait.ts";
import { installKubeletCertificate } from "../pki/certificates.ts";
import changeText from "./change-ca.sh";

export interface CaChange {
  readonly ca: string;
  /** The kubelet's, from that CA, with its key. */
  readonly certificate: string;
  /** A control plane's own file is the API server's too, and goes on holding the old CA until every node has moved. */
  readonly isWorker: boolean;
}

const changeScript = shell(changeText, {
  kubelet_kubeconfig: kubeadmPaths.kubeletKubeconfig,
  serving_certificate: kubeadmPaths.kubeletServingCertificate,
  balancer_unit: units.balancer,
});

// One command, which runs to its end though keeladm is killed. The agent keeps connections that its old certificate opened.
const finishScript = `
mv ${nodePaths.ca}{.new,}
systemctl reload-or-restart ${units.balancer}
systemctl restart ${units.agent}`;

const servesScript = `
! grep -q '^serverTLSBootstrap: true' ${kubeadmPaths.kubeletConfig} || [[ -e ${kubeadmPaths.kubeletServingCertificate} ]]`;

/**
 * Moves a node to another CA in one visit. The balancer's copy has both meanwhile, so that the host is never taken for
 * another cluster's, and has the new one alone once all is done.
 */
export async function changeCa(host: Host, { ca, certificate, isWorker }: CaChange, timeout: Timeout): Promise<void> {
  const both = new Set([...certificatesIn(await readTextFile(host, nodePaths.ca)), ca]);
  await writeFiles(host, [
    { path: nodePaths.ca, content: [...both].join(""), mode: 0o644 },
    { path: `${nodePaths.ca}.new`, content: ca, mode: 0o644 },
    ...(isWorker ? [{ path: kubeadmPaths.ca, content: ca, mode: 0o644 }] : []),
  ]);
  await installKubeletCertificate(host, certificate);
  await run(host, exclusively(script(changeScript)), { input: ca });
  await awaitHealthy(host, ["kubelet"], timeout);
  const unsigned = async (): Promise<string | undefined> =>
    (await attempt(host, script(servesScript))).status === 0 ? undefined : "see `kubectl get csr`";
  await waitUntilClear(unsigned, { ...timeout, what: "the kubelet's new serving certificate", intervalMs: 500 });
  await run(host, exclusively(script(finishScript)));
}
