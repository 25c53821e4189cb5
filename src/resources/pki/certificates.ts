import { writeFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { onHost } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { Resource } from "../../engine/resource.ts";
import { componentsButEtcd, kubeadmPaths } from "../../kubeadm/paths.ts";
import { firstExpiry, renewalTime } from "../../node/certificate-files.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Probe } from "../../node/probes.ts";
import { hasJoined, isMember, silenceAmong, type ListedNode } from "../../state/cluster-state.ts";
import { notCreated } from "../../state/problem.ts";
import { issueCertificates, restartForCertificates } from "./renew-certificates.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    /** Its certificates were renewed, and its components have not restarted since. */
    readonly restartDue: boolean;
  }
}

export const pkiProbe: Probe = {
  commands: { restartDue: `[[ -e ${nodePaths.restartDue} ]] && echo yes` },
  parse: (text) => ({ restartDue: text("restartDue") !== "" }),
};

const renewCertificates = onHost("renew-certificates", async (host, _, { timeout }) => {
  await issueCertificates(host);
  await restartForCertificates(host, timeout);
});

/** Only has to last until the kubelet has asked for one by itself, with a key that never leaves its host. */
const kubeletLifeSeconds = 24 * 3600;

/** `content` has the key too. The kubelet insists that its current certificate is a link. */
export async function installKubeletCertificate(host: Host, content: string): Promise<void> {
  const path = kubeadmPaths.kubeletCertificate.replace("current", "reissued");
  await writeFiles(host, [{ path, content }]);
  await run(host, ["ln", "-sf", path, kubeadmPaths.kubeletCertificate]);
}

/** With its key. */
export async function issueKubeletCertificate(
  name: string,
  seconds: number,
  { controlPlane }: ChangeContext,
): Promise<string> {
  const { cert, key } = await controlPlane.issueCertificate({
    user: `system:node:${name}`,
    groups: ["system:nodes"],
    seconds,
  });
  return cert + key;
}

export async function reissueKubeletCertificate(host: Host, name: string, context: ChangeContext): Promise<void> {
  await installKubeletCertificate(host, await issueKubeletCertificate(name, kubeletLifeSeconds, context));
  await run(host, exclusively(["systemctl", "restart", "kubelet"]));
}

const renewKubeletCertificate = onHost<string>("renew-kubelet-certificate", reissueKubeletCertificate);

const hasExpired = ({ facts }: ListedNode, kind: "kubelet" | "control-plane"): boolean =>
  facts !== undefined && firstExpiry(facts.certificates, kind) < facts.time;

/** A kubelet with an expired certificate does not start, and only a kubelet can restart the control plane. */
export const expiredKubeletCertificates: Resource = {
  name: "pki",
  diff: ({ listed }) => ({
    changes: listed
      .filter((node) => isMember(node) && hasExpired(node, "kubelet"))
      .map((node) => renewKubeletCertificate(node, node.name, { reason: "its kubelet's certificate has expired" })),
  }),
};

/** These control planes serve nothing as they are, so there is nothing to disrupt. */
export const expiredCertificates: Resource = {
  name: "pki",
  diff: ({ listed }) => ({
    changes: listed
      .filter((node) => isMember(node) && hasExpired(node, "control-plane"))
      .map((node) => renewCertificates(node, undefined, { reason: "its certificates have expired", etcd: "revives" })),
  }),
};

// A renewal is never held up for a control plane that is down, since the others would then expire too.
const renewal = { restarts: componentsButEtcd, disrupts: ["api"], urgent: true } as const;

function isDue(node: ListedNode): boolean {
  const { facts, record } = node;
  if (!isMember(node) || !facts || !record?.controlPlane || hasExpired(node, "control-plane")) return false;
  return facts.restartDue || renewalTime(facts.certificates, record.controlPlane) < facts.time;
}

/** The agents do this by themselves. It is left to `apply` only where one has not. */
export const dueCertificates: Resource = {
  name: "pki",
  diff: ({ controlPlanes }) => ({
    changes: controlPlanes
      .filter(isDue)
      .map((node) => renewCertificates(node, undefined, { ...renewal, reason: "its certificates are near their end" })),
  }),
};

/** For `certs renew`. */
export const renewedCertificates: Resource = {
  name: "pki",
  diff({ controlPlanes, cluster, hosting }) {
    if (hosting) return {};
    const silent = silenceAmong(controlPlanes);
    const description = { ...renewal, reason: "new certificates were asked for", once: true };
    return {
      changes: controlPlanes.filter(isMember).map((node) => renewCertificates(node, undefined, description)),
      problems: silent.length > 0 || controlPlanes.some(hasJoined) ? silent : [notCreated(cluster)],
    };
  },
};
