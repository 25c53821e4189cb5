import { shell } from "../clients/host/shell.ts";
import { expiryOf } from "../clients/kube/certificates.ts";
import { groupBy } from "../group-by.ts";
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import { goSeconds, kubeadmDefaults } from "../kubeadm/differences.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { nodePaths } from "./paths.ts";
import listCertificatesText from "./scripts/list-certificates.sh";

export interface CertificateFile {
  /** As `kubeadm certs check-expiration` names it, or `kubelet`. */
  readonly name: string;
  /** Who renews it: an authority lasts ten years, the kubelet renews its own, and keeladm has kubeadm renew the rest. */
  readonly kind: "authority" | "kubelet" | "control-plane";
  readonly expiresAt: number;
  /** The first in its file. */
  readonly pem: string;
  /** The rest of its chain; or, while a CA is rotated, the other one. */
  readonly others?: readonly string[];
}

/** Prints a path and a certificate in base64 on each line, and never a key. */
export const listCertificatesScript: string = shell(listCertificatesText, {
  pki_dir: kubeadmPaths.pki,
  kubernetes_dir: kubeadmPaths.root,
  kubelet_certificate: kubeadmPaths.kubeletCertificate,
  ca_copy: nodePaths.ca,
});

const renewedByKubeadm =
  /^(apiserver(-kubelet-client|-etcd-client)?|front-proxy-client|etcd-(server|peer|healthcheck-client)|.*\.conf)$/;

/** By the file's path. */
export function pemsIn(output: string): Map<string, string[]> {
  const found = [...output.matchAll(/^(\S+) (pem|der) (\S*)$/gm)].map(([, path = "", form, data = ""]) => ({
    path,
    pem:
      form === "pem"
        ? Buffer.from(data, "base64").toString()
        : `-----BEGIN CERTIFICATE-----\n${data.replace(/.{1,64}/g, "$&\n")}-----END CERTIFICATE-----\n`,
  }));
  return new Map([...groupBy(found, ({ path }) => path)].map(([path, group]) => [path, group.map(({ pem }) => pem)]));
}

export function parseCertificates(output: string): CertificateFile[] {
  return [...pemsIn(output)].flatMap(([path, [pem = "", ...others]]): CertificateFile[] => {
    const name = path.replace(/^\/etc\/kubernetes\/(pki\/)?|\.crt$/g, "").replace("/", "-");
    const described = (kind: CertificateFile["kind"], as = name): CertificateFile[] => [
      { name: as, kind, expiresAt: expiryOf(pem), pem, others },
    ];
    if (path === kubeadmPaths.kubeletCertificate) return described("kubelet", "kubelet");
    if (/^(front-proxy-|etcd-)?ca$/.test(name)) return described("authority");
    return renewedByKubeadm.test(name) ? described("control-plane") : [];
  });
}

/** The first moment at which one of the certificates has expired. Infinite if there is none of that kind. */
export function firstExpiry(certificates: readonly CertificateFile[], kind: CertificateFile["kind"]): number {
  return Math.min(...certificates.filter((certificate) => certificate.kind === kind).map(({ expiresAt }) => expiresAt));
}

/**
 * A control plane's certificates are renewed when a third of their life is left. The life comes from the configuration,
 * because kubeadm dates a certificate from its CA's start.
 */
export function renewalTime(certificates: readonly CertificateFile[], configuration: ClusterConfiguration): number {
  const life = goSeconds(configuration.certificateValidityPeriod ?? kubeadmDefaults.certificateValidityPeriod ?? "");
  return firstExpiry(certificates, "control-plane") - (life * 1000) / 3;
}
