// The checks on files and flags of the CIS Kubernetes Benchmark 1.12, by their numbers, as read off a control plane.
import { readFileSync } from "node:fs";

/** Those that the manual gives a reason for. */
export const cisExceptions = () =>
  readFileSync("docs/hardening.md", "utf8")
    .match(/(?<=^\| )\d[\d.]+(?= )/gm)
    .sort();

const kubernetes = "/etc/kubernetes";

/** The numbers of the checks on the mode and on the owner, the widest mode, and the files. */
const files = [
  ["1.1.1", "1.1.2", 0o600, `${kubernetes}/manifests/kube-apiserver.yaml`],
  ["1.1.3", "1.1.4", 0o600, `${kubernetes}/manifests/kube-controller-manager.yaml`],
  ["1.1.5", "1.1.6", 0o600, `${kubernetes}/manifests/kube-scheduler.yaml`],
  ["1.1.7", "1.1.8", 0o600, `${kubernetes}/manifests/etcd.yaml`],
  ["1.1.9", "1.1.10", 0o600, "/etc/cni/net.d/*"],
  ["1.1.11", "1.1.12", 0o700, "/var/lib/etcd", "etcd:etcd"],
  ["1.1.13", "1.1.14", 0o600, `${kubernetes}/*admin.conf`],
  ["1.1.15", "1.1.16", 0o600, `${kubernetes}/scheduler.conf`],
  ["1.1.17", "1.1.18", 0o600, `${kubernetes}/controller-manager.conf`],
  ["1.1.20", "1.1.19", 0o644, `${kubernetes}/pki/{,etcd/}*.crt`],
  ["1.1.21", "1.1.19", 0o600, `${kubernetes}/pki/{,etcd/}*.key`],
  ["4.1.1", "4.1.2", 0o600, "/etc/systemd/system/kubelet.service"],
  ["4.1.5", "4.1.6", 0o600, `${kubernetes}/kubelet.conf`],
  ["4.1.7", "4.1.8", 0o644, `${kubernetes}/pki/ca.crt`],
  ["4.1.9", "4.1.10", 0o600, "/var/lib/kubelet/config.yaml"],
];

const listed = (text = "") => text.split(",");
const isStrong = (suites) =>
  suites.length > 0 && suites.every((name) => /^TLS_ECDHE_\w+_(GCM_SHA\d+|POLY1305)$/.test(name));
const has = (flags, ...names) => names.every((name) => flags[name]);

function checksOnFlags({ api, manager, scheduler, etcd, kubeletFlags, kubelet, proxy, firstProvider }) {
  const [plugins, disabled, modes] = [
    "enable-admission-plugins",
    "disable-admission-plugins",
    "authorization-mode",
  ].map((name) => listed(api[name]));
  return {
    "1.2.1": api["anonymous-auth"] === "false",
    "1.2.2": !has(api, "token-auth-file"),
    "1.2.3": plugins.includes("DenyServiceExternalIPs"),
    "1.2.4": has(api, "kubelet-client-certificate", "kubelet-client-key"),
    "1.2.5": has(api, "kubelet-certificate-authority"),
    "1.2.6": !modes.includes("AlwaysAllow"),
    "1.2.7": modes.includes("Node"),
    "1.2.8": modes.includes("RBAC"),
    "1.2.9": plugins.includes("EventRateLimit"),
    "1.2.10": !plugins.includes("AlwaysAdmit"),
    "1.2.11": plugins.includes("AlwaysPullImages"),
    "1.2.12": !disabled.includes("ServiceAccount"),
    "1.2.13": !disabled.includes("NamespaceLifecycle"),
    "1.2.14": plugins.includes("NodeRestriction"),
    "1.2.15": api.profiling === "false",
    "1.2.16": has(api, "audit-log-path"),
    "1.2.17": api["audit-log-maxage"] >= 30,
    "1.2.18": api["audit-log-maxbackup"] >= 10,
    "1.2.19": api["audit-log-maxsize"] >= 100,
    "1.2.21": api["service-account-lookup"] !== "false",
    "1.2.22": has(api, "service-account-key-file"),
    "1.2.23": has(api, "etcd-certfile", "etcd-keyfile"),
    "1.2.24": has(api, "tls-cert-file", "tls-private-key-file"),
    "1.2.25": has(api, "client-ca-file"),
    "1.2.26": has(api, "etcd-cafile"),
    "1.2.27": has(api, "encryption-provider-config"),
    "1.2.28": ["aescbc", "kms", "secretbox"].includes(firstProvider),
    "1.2.29": isStrong(listed(api["tls-cipher-suites"])),
    "1.2.30": api["service-account-extend-token-expiration"] === "false",
    "1.3.1": has(manager, "terminated-pod-gc-threshold"),
    "1.3.2": manager.profiling === "false",
    "1.3.3": manager["use-service-account-credentials"] === "true",
    "1.3.4": has(manager, "service-account-private-key-file"),
    "1.3.5": has(manager, "root-ca-file"),
    "1.3.6": !listed(manager["feature-gates"]).includes("RotateKubeletServerCertificate=false"),
    "1.3.7": manager["bind-address"] === "127.0.0.1",
    "1.4.1": scheduler.profiling === "false",
    "1.4.2": scheduler["bind-address"] === "127.0.0.1",
    "2.1": has(etcd, "cert-file", "key-file"),
    "2.2": etcd["client-cert-auth"] === "true",
    "2.3": etcd["auto-tls"] !== "true",
    "2.4": has(etcd, "peer-cert-file", "peer-key-file"),
    "2.5": etcd["peer-client-cert-auth"] === "true",
    "2.6": etcd["peer-auto-tls"] !== "true",
    "2.7": has(etcd, "trusted-ca-file") && etcd["trusted-ca-file"] !== api["client-ca-file"],
    "3.2.1": has(api, "audit-policy-file"),
    "4.2.1": kubelet.authentication.anonymous.enabled === false,
    "4.2.2": kubelet.authorization.mode === "Webhook",
    "4.2.3": has(kubelet.authentication.x509, "clientCAFile"),
    "4.2.4": !kubelet.readOnlyPort,
    "4.2.5": kubelet.streamingConnectionIdleTimeout !== "0s",
    "4.2.6": kubelet.makeIPTablesUtilChains,
    "4.2.7": !has(kubeletFlags, "hostname-override"),
    "4.2.8": kubelet.eventRecordQPS >= 0,
    "4.2.9": has(kubelet, "tlsCertFile", "tlsPrivateKeyFile"),
    "4.2.10": kubelet.rotateCertificates,
    "4.2.11": kubelet.serverTLSBootstrap === true && kubelet.featureGates?.RotateKubeletServerCertificate !== false,
    "4.2.12": isStrong(kubelet.tlsCipherSuites ?? []),
    "4.2.13": kubelet.podPidsLimit > 0,
    "4.2.14": kubelet.seccompDefault === true,
    "4.3.1": proxy.length > 0 && proxy.every((address) => address === "127.0.0.1:10249"),
  };
}

/** From the running processes and the kubelet's own account of its settings, and not from what keeladm wrote. */
export async function failedCisChecks(lab, kubectl, node) {
  const flagsOf = async (program) => {
    const words = (await lab.sh(node, `ps -o args= -C ${program}`)).split(" ");
    return Object.fromEntries(words.map((word) => /^--([^=]+)=(.*)/.exec(word)?.slice(1) ?? []));
  };
  const results = Object.entries(
    checksOnFlags({
      api: await flagsOf("kube-apiserver"),
      manager: await flagsOf("kube-controller"),
      scheduler: await flagsOf("kube-scheduler"),
      etcd: await flagsOf("etcd"),
      kubeletFlags: await flagsOf("kubelet"),
      kubelet: JSON.parse(await kubectl.ok("get", `--raw=/api/v1/nodes/${node}/proxy/configz`)).kubeletconfig,
      proxy: (await lab.sh(node, "ss -Hltn 'sport = :10249'")).match(/\S+:10249/g) ?? [],
      firstProvider: await lab.sh(
        node,
        `grep -A1 providers: ${kubernetes}/pki/keeladm-encryption.yaml | grep -oP -e '- \\K\\w+'`,
      ),
    }),
  );
  for (const [onMode, onOwner, widest, paths, wanted = "root:root"] of files) {
    for (const line of (await lab.sh(node, `stat -c '%a %U:%G' ${paths}`)).split("\n")) {
      const [mode, owner] = line.split(" ");
      results.push([onMode, (Number.parseInt(mode, 8) & ~widest) === 0], [onOwner, owner === wanted]);
    }
  }
  return [...new Set(results.flatMap(([number, passes]) => (passes ? [] : number)))].sort();
}
