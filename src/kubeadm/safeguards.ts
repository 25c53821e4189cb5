// What a new cluster gets unless its file says otherwise, and a running one only when its file asks.
import type { Cluster, Kubelet } from "../spec/cluster.ts";
import type { ClusterConfiguration } from "./cluster-configuration.ts";
import { configuredValue } from "./control-plane-files.ts";
import { apiServerPaths, encryptionConfigPath, kubeadmPaths, type ComponentName } from "./paths.ts";

export type Safeguards = Readonly<Record<"encryptSecrets" | "audit" | "verifyKubelets" | "cis", boolean>>;

/** Those of TLS 1.2 that have forward secrecy and authenticate what they encrypt. TLS 1.3 has no others. */
const cipherSuites = ["ECDSA", "RSA"].flatMap((key) =>
  ["AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305"].map((cipher) => `TLS_ECDHE_${key}_WITH_${cipher}`),
);

export const cisFlags = {
  "kube-apiserver": {
    profiling: "false",
    "tls-cipher-suites": cipherSuites.join(","),
    "enable-admission-plugins": "NodeRestriction,DenyServiceExternalIPs",
    "service-account-extend-token-expiration": "false",
  },
  "kube-controller-manager": { profiling: "false", "terminated-pod-gc-threshold": "1000" },
  "kube-scheduler": { profiling: "false" },
} as const;

const cisKubelet = { tlsCipherSuites: cipherSuites, podPidsLimit: 16_384, seccompDefault: true };

const apiServerFlag = (configuration: ClusterConfiguration, flag: string): string | undefined =>
  configuredValue(configuration, "kube-apiserver", flag);

export const verifiesKubelets = (configuration: ClusterConfiguration): boolean =>
  apiServerFlag(configuration, "kubelet-certificate-authority") === kubeadmPaths.ca;

/** By their names alone, since the file may give any of them another value. */
const hasCisFlags = (configuration: ClusterConfiguration): boolean =>
  Object.entries(cisFlags).every(([component, flags]) =>
    Object.keys(flags).every((flag) => configuredValue(configuration, component as ComponentName, flag) !== undefined),
  );

/** Those that control planes have which run this configuration. */
export const safeguardsIn = (configuration: ClusterConfiguration): Safeguards => ({
  encryptSecrets: apiServerFlag(configuration, "encryption-provider-config") === encryptionConfigPath,
  audit: apiServerFlag(configuration, "audit-policy-file")?.startsWith(`${apiServerPaths.settings}/`) ?? false,
  verifyKubelets: verifiesKubelets(configuration),
  cis: hasCisFlags(configuration),
});

export const everySafeguard: Safeguards = { encryptSecrets: true, audit: true, verifyKubelets: true, cis: true };

/**
 * `plain` is the configuration that the file gives by itself. A safeguard whose key is left out is on if any of `inherited`
 * has it, unless the file sees to the matter with settings of its own.
 */
export function safeguardsOf(
  { kubernetes, pools }: Cluster,
  plain: ClusterConfiguration,
  inherited: readonly Safeguards[],
): Safeguards {
  const sets = (flag: string): boolean => apiServerFlag(plain, flag) !== undefined;
  const choose = (key: keyof Safeguards, isOwn: boolean): boolean =>
    kubernetes[key] === undefined ? !isOwn && inherited.some((each) => each[key]) : kubernetes[key] !== false;
  return {
    encryptSecrets: choose("encryptSecrets", sets("encryption-provider-config")),
    audit: choose("audit", sets("audit-policy-file")),
    verifyKubelets: choose(
      "verifyKubelets",
      sets("kubelet-certificate-authority") || pools.some(({ kubelet }) => hasOwnCertificate(kubelet)),
    ),
    cis: choose("cis", hasCisFlags(plain)),
  };
}

const hasOwnCertificate = ({ configuration, extraArgs }: Kubelet): boolean =>
  "tlsCertFile" in configuration ||
  "tls-cert-file" in extraArgs ||
  configuration.serverTLSBootstrap === false ||
  extraArgs["rotate-server-certificates"] === "false";

/** A pool's own settings have the last word. */
export const safeguardedKubelet = (kubelet: Kubelet, { verifyKubelets, cis }: Safeguards): Kubelet => ({
  ...kubelet,
  configuration: {
    ...(verifyKubelets && { serverTLSBootstrap: true }),
    ...(cis && cisKubelet),
    ...kubelet.configuration,
  },
});
