/** Where kubeadm keeps things on a host. */
export const kubeadmPaths = {
  root: "/etc/kubernetes",
  pki: "/etc/kubernetes/pki",
  ca: "/etc/kubernetes/pki/ca.crt",
  /** Each CA that has been rotated in, signed by the one before it. */
  caChain: "/etc/kubernetes/pki/ca-chain.pem",
  serviceAccountKey: "/etc/kubernetes/pki/sa.key",
  serviceAccountPublicKey: "/etc/kubernetes/pki/sa.pub",
  manifests: "/etc/kubernetes/manifests",
  adminConfig: "/etc/kubernetes/admin.conf",
  superAdminConfig: "/etc/kubernetes/super-admin.conf",
  kubeletKubeconfig: "/etc/kubernetes/kubelet.conf",
  kubeletConfig: "/var/lib/kubelet/config.yaml",
  kubeletInstanceConfig: "/var/lib/kubelet/instance-config.yaml",
  kubeletFlags: "/var/lib/kubelet/kubeadm-flags.env",
  kubeletCertificate: "/var/lib/kubelet/pki/kubelet-client-current.pem",
  kubeletServingCertificate: "/var/lib/kubelet/pki/kubelet-server-current.pem",
  etcdData: "/var/lib/etcd",
} as const;

/** What all control planes share, relative to the `pki` folder. Each makes the rest from these. */
export const sharedKeyNames: readonly string[] = [
  ...["ca", "front-proxy-ca", "etcd/ca"].flatMap((name) => [`${name}.crt`, `${name}.key`]),
  "sa.key",
  "sa.pub",
];

export const caChainName = "ca-chain.pem";

/** Among the keys, because the API server's pod already mounts that folder. */
export const encryptionConfigName = "keeladm-encryption.yaml";
export const encryptionConfigPath = `${kubeadmPaths.pki}/${encryptionConfigName}`;

/** Mounted at the same paths in the API server's pod. */
export const apiServerPaths = {
  settings: `${kubeadmPaths.root}/keeladm`,
  auditLogs: "/var/log/kubernetes/audit",
} as const;

export const ports = {
  api: 6443,
  balancer: 7445,
  transit: 7446,
  etcdClient: 2379,
  etcdPeer: 2380,
  kubelet: 10250,
} as const;

/** Every node reaches the API here, through its own balancer. */
export const nodeLocalEndpoint = `127.0.0.1:${ports.balancer}`;

/** The static pods of a control plane, in the order in which they can start. */
export const components = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
export type ComponentName = (typeof components)[number];

export const componentsButEtcd: readonly ComponentName[] = components.filter((name) => name !== "etcd");

export const manifestPath = (component: ComponentName): string => `${kubeadmPaths.manifests}/${component}.yaml`;
