// The flags of a hosted control plane: those that kubeadm gives on a host, then what a pod needs, then the configuration's.
import { joinHostPort } from "../../spec/addresses.ts";
import { etcdMinorOf, networkingOf, type ClusterConfiguration } from "../cluster-configuration.ts";
import { configuredFlags } from "../control-plane-files.ts";
import { apiServerPaths, kubeadmPaths, ports, type ComponentName } from "../paths.ts";
import type { Flag } from "../static-pod.ts";

type OwnFlags = Readonly<Record<string, string | undefined>>;

const { root, pki, ca, serviceAccountKey } = kubeadmPaths;

export const etcdMetricsPort = 2381;
export const egressSocket = "/run/keeladm/egress.sock";
export const egressSelectorPath = `${apiServerPaths.settings}/egress.yaml`;
/** The first CA of `ca.crt`. The controller manager refuses to sign with a file of two, as that is in a rotation. */
const signerPath = `${pki}/signer.crt`;

/** The kubelet would put a variable's value in the place of `$(NAME)`, and one `$` in that of two. */
export const literal = (text: string): string => text.replaceAll("$", () => "$$");

function commandOf(name: ComponentName, configuration: ClusterConfiguration, own: OwnFlags): string[] {
  const configured = configuredFlags(configuration, [name]).map(forPod);
  const kept = Object.entries(own).filter(([flag, value]) => value && !configured.some(([other]) => other === flag));
  return [name, ...[...kept, ...configured].map(([flag, value]) => `--${flag}=${value}`)];
}

/** A pod's own disk goes with it, and the hosting cluster collects what it prints. */
function forPod([name, value]: Flag): Flag {
  return [name, name === "audit-log-path" && value.startsWith(apiServerPaths.auditLogs) ? "-" : literal(value)];
}

const pair = (name: string, certificate: string, key: string): OwnFlags => ({
  [certificate]: `${pki}/${name}.crt`,
  [key]: `${pki}/${name}.key`,
});

const etcdUrl = (address: string, port: number): string => `https://${joinHostPort(address, port)}`;

/** `address` and `dataFolder` may hold `$(POD_NAME)`. The first members come from the environment, so that more restart none. */
export function etcdCommand(configuration: ClusterConfiguration, address: string, dataFolder: string): string[] {
  const isOld = etcdMinorOf(configuration) < 6;
  return commandOf("etcd", configuration, {
    name: "$(POD_NAME)",
    "data-dir": dataFolder,
    "advertise-client-urls": etcdUrl(address, ports.etcdClient),
    "initial-advertise-peer-urls": etcdUrl(address, ports.etcdPeer),
    // Go takes this for every address of both families.
    "listen-client-urls": etcdUrl("0.0.0.0", ports.etcdClient),
    "listen-peer-urls": etcdUrl("0.0.0.0", ports.etcdPeer),
    "listen-metrics-urls": `http://0.0.0.0:${etcdMetricsPort}`,
    ...pair("etcd/server", "cert-file", "key-file"),
    ...pair("etcd/server", "peer-cert-file", "peer-key-file"),
    // etcd holds a peer's address against the names in its certificate, if there are any, and a pod's address changes.
    ...pair("etcd/peer", "peer-client-cert-file", "peer-client-key-file"),
    "client-cert-auth": "true",
    "peer-client-cert-auth": "true",
    "trusted-ca-file": `${pki}/etcd/ca.crt`,
    "peer-trusted-ca-file": `${pki}/etcd/ca.crt`,
    "snapshot-count": "10000",
    ...(isOld
      ? { "experimental-initial-corrupt-check": "true", "experimental-watch-progress-notify-interval": "5s" }
      : { "feature-gates": "InitialCorruptCheck=true", "watch-progress-notify-interval": "5s" }),
  });
}

export function apiServerCommand(
  configuration: ClusterConfiguration,
  localAddress: string,
  etcdAddresses: readonly string[],
): string[] {
  const { serviceSubnet, dnsDomain } = networkingOf(configuration);
  return commandOf("kube-apiserver", configuration, {
    "advertise-address": localAddress,
    "allow-privileged": "true",
    "authorization-mode": "Node,RBAC",
    "client-ca-file": ca,
    "enable-admission-plugins": "NodeRestriction",
    "enable-bootstrap-token-auth": "true",
    "etcd-cafile": `${pki}/etcd/ca.crt`,
    ...pair("apiserver-etcd-client", "etcd-certfile", "etcd-keyfile"),
    "etcd-servers": etcdAddresses.map((address) => etcdUrl(address, ports.etcdClient)).join(),
    ...pair("apiserver-kubelet-client", "kubelet-client-certificate", "kubelet-client-key"),
    "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
    ...pair("front-proxy-client", "proxy-client-cert-file", "proxy-client-key-file"),
    "requestheader-allowed-names": "front-proxy-client",
    "requestheader-client-ca-file": `${pki}/front-proxy-ca.crt`,
    "requestheader-extra-headers-prefix": "X-Remote-Extra-",
    "requestheader-group-headers": "X-Remote-Group",
    "requestheader-username-headers": "X-Remote-User",
    "secure-port": `${ports.api}`,
    "service-account-issuer": `https://kubernetes.default.svc.${dnsDomain}`,
    "service-account-key-file": kubeadmPaths.serviceAccountPublicKey,
    "service-account-signing-key-file": serviceAccountKey,
    "service-cluster-ip-range": serviceSubnet,
    ...pair("apiserver", "tls-cert-file", "tls-private-key-file"),
    "egress-selector-config-file": egressSelectorPath,
    // All replicas have the one address, so each that stops would take it from the others.
    "endpoint-reconciler-type": "none",
  });
}

function asClient(name: string): OwnFlags {
  const path = `${root}/${name}.conf`;
  return {
    kubeconfig: path,
    "authentication-kubeconfig": path,
    "authorization-kubeconfig": path,
    "leader-elect": "true",
  };
}

export function controllerManagerCommand(configuration: ClusterConfiguration): string[] {
  const { podSubnet, serviceSubnet } = networkingOf(configuration);
  return commandOf("kube-controller-manager", configuration, {
    ...asClient("controller-manager"),
    "allocate-node-cidrs": "true",
    "client-ca-file": ca,
    "cluster-cidr": podSubnet,
    "cluster-name": literal(String(configuration.clusterName)),
    "cluster-signing-cert-file": signerPath,
    "cluster-signing-key-file": `${pki}/ca.key`,
    controllers: "*,bootstrapsigner,tokencleaner",
    "requestheader-client-ca-file": `${pki}/front-proxy-ca.crt`,
    "root-ca-file": ca,
    "service-account-private-key-file": serviceAccountKey,
    "service-cluster-ip-range": serviceSubnet,
    "use-service-account-credentials": "true",
  });
}

export const schedulerCommand = (configuration: ClusterConfiguration): string[] =>
  commandOf("kube-scheduler", configuration, asClient("scheduler"));

/** A webhook with a URL goes by `controlplane`. That leads to the workers too, or it could reach into the hosting cluster. */
export const egressSelector = {
  apiVersion: "apiserver.k8s.io/v1beta1",
  kind: "EgressSelectorConfiguration",
  egressSelections: ["cluster", "controlplane"].map((name) => ({
    name,
    connection: { proxyProtocol: "HTTPConnect", transport: { uds: { udsName: egressSocket } } },
  })),
};
