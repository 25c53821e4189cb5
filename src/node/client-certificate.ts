import type { Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import type { Credentials } from "../clients/kube/client.ts";
import { credentialsIn } from "../clients/kube/kubeconfig.ts";
import { nodePaths } from "./paths.ts";

export interface CertificateRequest {
  readonly user: string;
  readonly groups: readonly string[];
  readonly seconds: number;
}

/** Has a control plane sign a client certificate. It needs no API. */
export async function issueCertificate(
  controlPlane: Host,
  { user, groups, seconds }: CertificateRequest,
): Promise<Credentials> {
  // kubeadm reads each --org as a line of CSV.
  const organisations = groups.map((group) => `--org="${group.replaceAll('"', '""')}"`);
  const flags = [
    `--config=${nodePaths.kubeadmConfig}`,
    `--client-name=${user}`,
    ...organisations,
    `--validity-period=${seconds}s`,
  ];
  return credentialsIn(await run(controlPlane, ["kubeadm", "kubeconfig", "user", ...flags]), "kubeadm's output");
}
