import type { Role } from "../spec/cluster.ts";
import type { Dialect } from "./dialect.ts";
import type { JoinInfo } from "./join-info.ts";

export function initCommand({ has }: Dialect, configPath: string, kubeProxy: boolean): string[] {
  return [
    "kubeadm",
    "init",
    ...(!kubeProxy && has("skipKubeProxy") ? ["--skip-phases=addon/kube-proxy"] : []),
    `--config=${configPath}`,
    has("certificateKey") ? "--upload-certs" : "--experimental-upload-certs",
  ];
}

/** 1.14 takes the certificate key only as a flag, and flags only without a file. */
export function joinCommand({ has }: Dialect, configPath: string, role: Role, info: JoinInfo): string[] {
  if (has("certificateKey")) return ["kubeadm", "join", `--config=${configPath}`];
  return [
    "kubeadm",
    "join",
    info.endpoint,
    "--token",
    info.token,
    ...info.caCertHashes.flatMap((hash) => ["--discovery-token-ca-cert-hash", hash]),
    ...(role === "worker" ? [] : ["--experimental-control-plane", "--certificate-key", info.certificateKey ?? ""]),
  ];
}
