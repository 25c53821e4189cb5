import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { derivedFiles } from "../../kubeadm/control-plane-files.ts";
import { caChainName, componentsButEtcd, kubeadmPaths, sharedKeyNames } from "../../kubeadm/paths.ts";
import { restartComponents } from "../../node/components.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Timeout } from "../../wait.ts";
import appendChainText from "./append-chain.sh";
import reissueText from "./reissue-serving-certificates.sh";
import renewText from "./renew-certificates.sh";

/** Without these kubeadm renews nothing, and still reports success. */
export const authorityKeys: readonly string[] = sharedKeyNames
  .filter((name) => name.endsWith("ca.key"))
  .map((name) => `${kubeadmPaths.pki}/${name}`);

const appendChainFunction = shell(appendChainText, { chain_name: caChainName });

const renewScript = shell(
  renewText,
  {
    authority_keys: authorityKeys,
    renewed_paths: [...[...derivedFiles.values()].flat(), kubeadmPaths.superAdminConfig],
    restart_due: nodePaths.restartDue,
    kubeadm_config: nodePaths.kubeadmConfig,
    runtime_dir: nodePaths.runtime,
    kubernetes_dir: kubeadmPaths.root,
  },
  appendChainFunction,
);

export async function issueCertificates(host: Host): Promise<void> {
  await run(host, exclusively(script(renewScript)));
}

/** etcd reads its certificates for each new connection. So it keeps running, and no leader changes. */
export async function restartForCertificates(host: Host, timeout: Timeout): Promise<void> {
  await restartComponents(host, componentsButEtcd, timeout);
  await run(host, ["rm", "-f", nodePaths.restartDue]);
}

const reissueScript = shell(
  reissueText,
  {
    runtime_dir: nodePaths.runtime,
    pki_dir: kubeadmPaths.pki,
    kubeadm_config: nodePaths.kubeadmConfig,
  },
  appendChainFunction,
);

/** Makes the serving certificates anew, with the names that the configuration now has. Their servers load them as they run. */
export async function reissueServingCertificates(host: Host): Promise<void> {
  await run(host, exclusively(script(reissueScript)));
}

const chainScript = `
${appendChainFunction}
[[ ! -s ${kubeadmPaths.caChain} ]] || kubeadm init phase certs apiserver --config ${nodePaths.kubeadmConfig}
append_chain ${kubeadmPaths.pki}`;

/** Where the CA has been rotated, makes the API server's certificate ahead of kubeadm, which would leave its chain out. */
export async function chainServingCertificate(host: Host): Promise<void> {
  await run(host, exclusively(script(chainScript)));
}
