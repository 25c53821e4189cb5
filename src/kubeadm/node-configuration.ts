import { stringify } from "yaml";
import { joinHostPort } from "../spec/addresses.ts";
import type { Cluster, Flags, Kubelet, Role, Taint } from "../spec/cluster.ts";
import { configApi, toArguments, type ClusterConfiguration } from "./cluster-configuration.ts";
import { ports } from "./paths.ts";

export interface NodeRegistration {
  readonly name: string;
  readonly role: Role;
  readonly address: string;
  readonly taints: readonly Taint[];
  readonly kubelet: Kubelet;
  /** A local host shares its kernel, disk and swap with a machine that keeladm must leave alone. */
  readonly localHost: boolean;
  readonly patchesFolder: string;
}

export interface Member {
  readonly name: string;
  readonly address: string;
}

export const containerdSocket = "unix:///run/containerd/containerd.sock";

/** Kubernetes reads YAML 1.1, in which a bare `on` or `1_000` is not text. */
export function toYaml(...documents: readonly object[]): string {
  return documents
    .map((document) => stringify(document, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 }))
    .join("---\n");
}

function common(node: NodeRegistration): object {
  return {
    apiVersion: configApi,
    nodeRegistration: {
      name: node.name,
      criSocket: containerdSocket,
      taints: node.taints,
      kubeletExtraArgs: toArguments({ "node-ip": node.address, ...node.kubelet.extraArgs }),
      ignorePreflightErrors: node.localHost ? localHostPreflight : [],
    },
    patches: { directory: node.patchesFolder },
  };
}

const localEndpoint = ({ address }: NodeRegistration): object => ({
  localAPIEndpoint: { advertiseAddress: address, bindPort: ports.api },
});

/** The first looks for the kernel's config among its modules, which a local host does not have. */
export const localHostPreflight = ["SystemVerification", "Swap", "NumCPU"];

export const localHostKubelet = {
  failSwapOn: false,
  oomScoreAdj: 0,
  // The disk is the user's own, often nearly full, and an image that was thrown away could not be pulled again.
  imageGCHighThresholdPercent: 100,
  evictionHard: {
    "memory.available": "100Mi",
    "nodefs.available": "0%",
    "nodefs.inodesFree": "0%",
    "imagefs.available": "0%",
  },
};

/** The size of the connection table is the real machine's to set. */
export const localHostProxy = { oomScoreAdj: 0, conntrack: { maxPerCore: 0 } };

/** The file for `kubeadm init` and its phases. It holds no secret, and stays on the host. */
export function initConfiguration(
  cluster: Cluster,
  configuration: ClusterConfiguration,
  node: NodeRegistration,
): string {
  return toYaml(
    // kubeadm makes a token even if asked for none. This one is gone before anyone could read it.
    { kind: "InitConfiguration", ...common(node), ...localEndpoint(node), bootstrapTokens: [{ ttl: "1s" }] },
    configuration,
    {
      apiVersion: "kubelet.config.k8s.io/v1beta1",
      kind: "KubeletConfiguration",
      ...(node.localHost && localHostKubelet),
    },
    {
      apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
      kind: "KubeProxyConfiguration",
      mode: cluster.kubernetes.kubeProxy.mode,
      ...(node.localHost && localHostProxy),
    },
  );
}

/** Discovery by file skips the wait, in steps of 5 s, for the controller manager to sign the token. */
export function joinConfiguration(node: NodeRegistration, discoveryFile: string): string {
  return toYaml({
    kind: "JoinConfiguration",
    ...common(node),
    discovery: { file: { kubeConfigPath: discoveryFile } },
    ...(node.role === "control-plane" && { controlPlane: localEndpoint(node) }),
  });
}

export const peerUrl = (address: string): string => `https://${joinHostPort(address, ports.etcdPeer)}`;

/** Has etcd start with all its members. The token keeps members of different clusters from talking to each other. */
export function foundingFlags(founders: readonly Member[], token: string): string[] {
  const members = founders.map(({ name, address }) => `${name}=${peerUrl(address)}`);
  return [`--initial-cluster=${members.join(",")}`, `--initial-cluster-token=${token}`];
}

/** A member that has lost its data then fails, where it would otherwise start an empty cluster of its own. */
export const establishedFlags: readonly string[] = ["--initial-cluster-state=existing"];

/** A patch, and not the ClusterConfiguration: that is uploaded, and a later join would use the founders' list. */
export function etcdFlagsPatch(flags: readonly string[]): string {
  return JSON.stringify(flags.map((value) => ({ op: "add", path: "/spec/containers/0/command/-", value })));
}

/** Swaps the pool's flags in kubeadm's environment file for the kubelet, and keeps kubeadm's own. */
export function replaceKubeletFlags(file: string, previous: Flags, wanted: Flags): string {
  const [, line = ""] = /^KUBELET_KUBEADM_ARGS="(.*)"$/m.exec(file) ?? [];
  const kept = line.split(" ").filter((word) => {
    const [, name = ""] = /^--([^=]+)/.exec(word) ?? [];
    return word !== "" && !Object.hasOwn(previous, name) && !Object.hasOwn(wanted, name);
  });
  return `KUBELET_KUBEADM_ARGS="${[...kept, ...toArguments(wanted).map(({ name, value }) => `--${name}=${value}`)].join(" ")}"\n`;
}
