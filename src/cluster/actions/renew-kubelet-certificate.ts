import { writeFiles } from "../../clients/host/files.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { issueLogin } from "../../node/client-certificate.ts";
import { keyHolder, targetOf, type ActionContext } from "./context.ts";

/** Only has to last until the kubelet has asked for one by itself, with a key that never leaves its host. */
const lifeSeconds = 24 * 3600;

export async function renewKubeletCertificate(context: ActionContext): Promise<void> {
  const { node, host } = await targetOf(context);
  const issuer = await context.session.host(keyHolder(context.situation));
  const { cert, key } = await issueLogin(issuer, {
    user: `system:node:${node.name}`,
    groups: ["system:nodes"],
    seconds: lifeSeconds,
  });
  // The kubelet insists that its current certificate is a link.
  const path = kubeadmPaths.kubeletCertificate.replace("current", "reissued");
  await writeFiles(host, [{ path, content: cert + key }]);
  await run(host, ["ln", "-sf", path, kubeadmPaths.kubeletCertificate]);
  await run(host, exclusively(["systemctl", "restart", "kubelet"]));
}
