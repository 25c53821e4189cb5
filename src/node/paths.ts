const state = "/var/lib/keeladm";

/** Where keeladm keeps things on a host. `/etc/keeladm` and the agent are the same on every node. */
export const nodePaths = {
  state,
  identity: `${state}/identity.json`,
  founding: `${state}/founding.json`,
  record: `${state}/node.json`,
  /** What the record will be, from the start of a join until kubeadm has succeeded. */
  pendingRecord: `${state}/node.json.pending`,
  kubeadmConfig: `${state}/kubeadm.yaml`,
  patches: `${state}/patches`,
  /** Exists while a change is under way, and holds the files to go back to. */
  previous: `${state}/previous`,
  /** The manifests and kubelet files that each change has replaced, by its time. */
  replaced: `${state}/replaced`,
  /** Copies of the manifests and the kubelet's files as kubeadm wrote them. */
  baseline: `${state}/baseline`,
  /** The version of the kubelet's program, after its inode, time and size. */
  kubeletVersion: `${state}/baseline/kubelet-version`,
  /** Exists on a control plane that was left behind, and holds its manifests. */
  fenced: `${state}/fenced`,
  /** Under /var/log, which the kubelet serves to the cluster's administrators. */
  generation: "/var/log/keeladm/generation.json",
  /** The paths of the users' files that came from another control plane or a backup. */
  copiedFiles: `${state}/copied-files`,
  /** Exists from the renewal of a control plane's certificates until its components have restarted. */
  restartDue: `${state}/restart-due`,
  /** Exists on a control plane while the encryption of Secrets is being turned on. */
  encryptionStep: `${state}/encryption-step`,
  /** Names the last rotation for which the pods on a node have got new tokens. */
  renewedTokens: `${state}/renewed-tokens`,
  /** An empty file for each kubeconfig that has been revoked, named by its id. */
  revoked: `${state}/revoked`,
  redirect: `${state}/redirect.json`,
  placed: `${state}/files.json`,
  /** What was at a path before a pool's file took its place. */
  displaced: `${state}/displaced`,
  /** An empty file for each extra image that the host has been sent, named by its SHA-256. */
  loadedImages: `${state}/loaded-images`,
  // These eight are only on a node that joins by itself.
  bootstrapToken: `${state}/credentials/bootstrap-token`,
  pinnedCa: `${state}/credentials/ca.crt`,
  /** The kubelet's certificate from a join that did not finish. No second one is given out under its name. */
  earlierCertificate: `${state}/credentials/kubelet.pem`,
  poolKey: `${state}/credentials/pool-key`,
  /** The last document of its pool that it has applied. */
  poolDocument: `${state}/pool.json`,
  poolDrift: `${state}/drift.json`,
  poolProgress: `${state}/progress.json`,
  taskProgress: `${state}/task.json`,
  snapshots: `${state}/snapshots`,
  settings: "/etc/keeladm",
  agentConfig: "/etc/keeladm/agent.json",
  balancerConfig: "/etc/keeladm/haproxy.cfg",
  /** A copy, because the balancer needs it before `kubeadm join`, which refuses to find one in its own folder. */
  ca: "/etc/keeladm/ca.crt",
  edgeLink: "/etc/keeladm/edge.json",
  edgeToken: "/etc/keeladm/edge-token",
  virtualIpConfig: "/etc/keeladm/keepalived.conf",
  agent: "/opt/keeladm/agent.mjs",
  /** These two exist until a new agent has stayed up. */
  previousAgent: `${state}/agent-previous.mjs`,
  previousAgentConfig: `${state}/agent-previous.json`,
  poolAgent: "/opt/keeladm/pool-agent.mjs",
  /** The agent's own Node, on a host that has none or an old one. */
  nodeRuntime: "/opt/keeladm/node",
  cloneGuard: "/opt/keeladm/check-address",
  snapshotScript: "/opt/keeladm/snapshot",
  versions: "/opt/keeladm/versions",
  cniConfig: "/etc/cni/net.d/10-keeladm.conflist",
  /** A link to the CNI plugin that the agent has put beside the others. */
  cniPluginLink: "/opt/keeladm/cni-plugin",
  /** A file for each pod's sandbox, from that plugin. */
  sandboxes: "/run/keeladm/sandboxes",
  metadataGuard: "/opt/keeladm/block-metadata",
  /** On tmpfs, because what is kept here holds a token. */
  runtime: "/run/keeladm",
  /** From when a reboot is ordered until the host is down. */
  goingDown: "/run/keeladm-going-down",
  operatorLock: "/run/keeladm-operator.lock",
} as const;

export const units = {
  balancer: "keeladm-balancer.service",
  agent: "keeladm-agent.service",
  snapshots: "keeladm-snapshot.timer",
  virtualIp: "keeladm-virtual-ip.service",
} as const;

/** Runs the pool agent, on a node that joins by itself. */
export const poolUnit = "keeladm-pool.service";

export const unitPath = (name: string): string => `/etc/systemd/system/${name}`;
