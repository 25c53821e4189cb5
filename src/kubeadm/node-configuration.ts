import { apply as mergePatch } from "tiny-merge-patch";
import { stringify } from "yaml";
import { joinHostPort } from "../spec/addresses.ts";
import type { Cluster, Kubelet, Role, Taint } from "../spec/cluster.ts";
import { controlPlaneRole } from "../spec/resolve.ts";
import type { ClusterConfiguration } from "./cluster-configuration.ts";
import { dialectOf, type Dialect } from "./dialect.ts";
import type { JoinInfo } from "./join-info.ts";
import { ports } from "./paths.ts";
import { verifiesKubelets } from "./safeguards.ts";

export interface NodeRegistration {
  /** kubeadm finds the name and the address by itself where they are not known. */
  readonly name: string | undefined;
  readonly role: Role;
  readonly address: string | undefined;
  /** Of the other family, in a cluster that has both. */
  readonly secondAddress?: string | undefined;
  readonly taints: readonly Taint[];
  readonly kubelet: Kubelet;
  /** A local host shares its kernel, disk and swap with a machine that keeladm must leave alone. */
  readonly localHost: boolean;
  /** It does not run systemd-resolved, though the cluster's kubelet settings may name that one's file. */
  readonly lacksResolved?: boolean;
  readonly patchesFolder: string | undefined;
  /** The file's `timeouts.component`. */
  readonly timeoutSeconds: number;
}

export interface Member {
  readonly name: string;
  readonly address: string;
}

export const containerdSocket = "unix:///run/containerd/containerd.sock";

export const kubeletPatchName = "kubeletconfiguration+merge.json";

/** Kubernetes reads YAML 1.1, in which a bare `on` or `1_000` is not text. */
export function toYaml(...documents: readonly object[]): string {
  return documents
    .map((document) => stringify(document, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 }))
    .join("---\n");
}

export const nodeIpOf = ({
  address,
  secondAddress,
}: Partial<Pick<NodeRegistration, "address" | "secondAddress">>): string =>
  [address, secondAddress].filter(Boolean).join(",");

function common(dialect: Dialect, node: NodeRegistration): object {
  return {
    apiVersion: dialect.apiVersion,
    nodeRegistration: {
      name: node.name,
      criSocket: containerdSocket,
      taints: node.taints.flatMap((taint) => taintKeys(dialect, taint).map((key) => ({ ...taint, key }))),
      kubeletExtraArgs: dialect.flags({
        // kubeadm sets it only where the two differ at the time, and a host's name can change at a reboot.
        ...(node.name && { "hostname-override": node.name }),
        ...(node.address && { "node-ip": nodeIpOf(node) }),
        ...node.kubelet.extraArgs,
      }),
      ...ignoredChecks(dialect, node),
    },
    ...(node.patchesFolder && { patches: { directory: node.patchesFolder } }),
    ...(dialect.has("v1beta4") && longerTimeouts(node.timeoutSeconds)),
  };
}

export const allowsCgroupV1 = ({ configuration, extraArgs }: Kubelet): boolean =>
  (extraArgs["fail-cgroupv1"] ?? (configuration.failCgroupV1 === false ? "false" : "true")) === "false";

/** kubeadm's check for cgroup v1 does not read the kubelet's settings, and has no name of its own. */
function ignoredChecks({ has }: Dialect, { localHost, kubelet }: NodeRegistration): object {
  if (localHost) return { ignorePreflightErrors: localHostPreflight };
  return has("cgroupV2Only") && allowsCgroupV1(kubelet) ? { ignorePreflightErrors: ["SystemVerification"] } : {};
}

/** kubeadm's own, in seconds. The first also sets how long a static pod's startup probe may fail. */
const kubeadmTimeouts = {
  controlPlaneComponentHealthCheck: 240,
  kubeletHealthCheck: 240,
  tlsBootstrap: 300,
  discovery: 300,
  etcdAPICall: 120,
  kubernetesAPICall: 60,
};

/** A file that waits longer than kubeadm does for a component has slow hosts, on which all its waits grow alike. */
function longerTimeouts(seconds: number): object {
  const factor = seconds / kubeadmTimeouts.controlPlaneComponentHealthCheck;
  const timeouts = Object.entries(kubeadmTimeouts).map(([name, usual]) => [name, `${Math.round(usual * factor)}s`]);
  return factor > 1 ? { timeouts: Object.fromEntries(timeouts) } : {};
}

/** Older versions' own pods tolerate the control planes' taint only under its old name. 1.24 has both. */
function taintKeys({ has }: Dialect, { key }: Taint): string[] {
  if (key !== controlPlaneRole) return [key];
  return [
    ...(has("noMasterTaint") ? [] : ["node-role.kubernetes.io/master"]),
    ...(has("controlPlaneTaint") ? [key] : []),
  ];
}

const localEndpoint = ({ address }: NodeRegistration): object => ({
  localAPIEndpoint: { advertiseAddress: address, bindPort: ports.api },
});

/** The first looks for the kernel's config among its modules, which a local host does not have. */
export const localHostPreflight = ["SystemVerification", "Swap", "NumCPU"];

export const localHostKubelet = {
  failSwapOn: false,
  // Its cgroups are the machine's.
  failCgroupV1: false,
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

/** On a founder that runs systemd-resolved, kubeadm makes this the whole cluster's `resolvConf`. No pod starts without it. */
export const resolvedConfPath = "/run/systemd/resolve/resolv.conf";

export type PatchedNode = Pick<NodeRegistration, "kubelet" | "localHost" | "lacksResolved">;

/** What a node changes in the cluster's KubeletConfiguration. */
export function kubeletPatch({ kubelet, localHost, lacksResolved = localHost }: PatchedNode): object {
  // The merge drops each `null`, which the patch needs to remove a field.
  return {
    ...(lacksResolved && { resolvConf: "/etc/resolv.conf" }),
    ...kubelet.configuration,
    ...(localHost && (mergePatch(localHostKubelet, kubelet.configuration) as object)),
  };
}

/** The size of the connection table is the real machine's to set. */
export const localHostProxy = { oomScoreAdj: 0, conntrack: { maxPerCore: 0 } };

export type InitSettings = Pick<Cluster, "kubernetes" | "pools" | "kubeadm">;

/** What differs from kubeadm's own defaults in the settings that all kubelets share. */
export function sharedKubeletSettings(
  { pools }: InitSettings,
  configuration: ClusterConfiguration,
  node: Pick<NodeRegistration, "kubelet" | "localHost">,
): object {
  return {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    // Each founder uploads this anew, after a restore too, and a node that joins by plain kubeadm has nothing else.
    ...(verifiesKubelets(configuration) &&
      node.kubelet.configuration.serverTLSBootstrap === true && { serverTLSBootstrap: true }),
    // For a local host that joins by plain kubeadm. A virtual machine must get what a server gets.
    ...(node.localHost && !pools.some(({ local }) => local?.vm) && localHostKubelet),
  };
}

export function kubeProxySettings({ kubernetes, pools, kubeadm }: InitSettings, localHost: boolean): object {
  const own = {
    apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
    kind: "KubeProxyConfiguration",
    mode: dialectOf(kubernetes.version).has("nftables") ? kubernetes.kubeProxy.mode : "iptables",
    // One configuration serves every node, and a container may later join virtual machines.
    ...((localHost || pools.some(({ local }) => local)) && localHostProxy),
  };
  return mergePatch(own, kubeadm.kubeProxyConfiguration) as object;
}

/** The file for `kubeadm init` and its phases. It holds no secret, and stays on the host. */
export function initConfiguration(
  cluster: InitSettings,
  configuration: ClusterConfiguration,
  node: NodeRegistration,
  tokenTtl: string,
): string {
  return toYaml(
    {
      kind: "InitConfiguration",
      ...common(dialectOf(cluster.kubernetes.version), node),
      ...localEndpoint(node),
      bootstrapTokens: [{ ttl: tokenTtl }],
    },
    configuration,
    sharedKubeletSettings(cluster, configuration, node),
    kubeProxySettings(cluster, node.localHost),
  );
}

/** Discovery by a kubeconfig `file` skips the wait, in steps of 5 s, for the controller manager to sign the token. */
export function joinConfiguration(
  version: string,
  node: NodeRegistration,
  by: { readonly file: string } | JoinInfo,
): string {
  const dialect = dialectOf(version);
  const certificateKey = "file" in by || !dialect.has("certificateKey") ? undefined : by.certificateKey;
  return toYaml({
    kind: "JoinConfiguration",
    ...common(dialect, node),
    discovery:
      "file" in by
        ? { file: { kubeConfigPath: by.file } }
        : { bootstrapToken: { apiServerEndpoint: by.endpoint, token: by.token, caCertHashes: by.caCertHashes } },
    ...(node.role === "control-plane" && { controlPlane: { ...localEndpoint(node), certificateKey } }),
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
export function addedFlagsPatch(flags: readonly string[]): string {
  return JSON.stringify(flags.map((value) => ({ op: "add", path: "/spec/containers/0/command/-", value })));
}
