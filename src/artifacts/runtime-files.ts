import { stringify } from "smol-toml";
import type { HostFile } from "../clients/host/files.ts";

// What the projects' own packages would provide beside their programs.

export const containerdConfigPath = "/etc/containerd/config.toml";
export const registriesFolder = "/etc/containerd/certs.d";
export const registryCaPath = (host: string): string => `${registriesFolder}/${host}/ca.crt`;
export const usualCniFolder = "/opt/cni/bin";

export interface ContainerdChoices {
  readonly sandboxImage: string;
  readonly cniFolder: string;
  readonly localHost: boolean;
}

const forLocalHosts = {
  cri: `# Lowering an OOM score needs CAP_SYS_RESOURCE, which the machine may not have to give.
restrict_oom_score_adj = true
disable_apparmor = true
`,
  runc: `# A pod cannot be allowed more devices than its host is.
privileged_without_host_devices = true
`,
};

const line = (setting: Record<string, string>): string => stringify(setting).trimEnd();

/**
 * In version 2 of the format, which both containerd 1 and 2 read. It is a template, to keep its comments. The caches of
 * local hosts are named by its bytes, so any change builds them all anew.
 */
export function containerdConfig({ sandboxImage, cniFolder, localHost }: ContainerdChoices): HostFile {
  const content = `# keeladm wrote this because the host had none, and does not change it again.
version = 2

[plugins."io.containerd.grpc.v1.cri"]
${line({ sandbox_image: sandboxImage })}
cni.${line({ bin_dir: cniFolder })}
registry.${line({ config_path: registriesFolder })}
${localHost ? forLocalHosts.cri : ""}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
${localHost ? forLocalHosts.runc : ""}`;
  return { path: containerdConfigPath, content, mode: 0o644 };
}

export const containerdUnit: HostFile = {
  path: "/etc/systemd/system/containerd.service",
  mode: 0o644,
  content: `[Unit]
Description=containerd
After=network.target

[Service]
Type=notify
ExecStart=containerd
Restart=always
RestartSec=1
# Containers run on while containerd restarts.
KillMode=process
Delegate=yes
TasksMax=infinity
LimitNPROC=infinity
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
`,
};

export const kubeletUnit: HostFile = {
  path: "/etc/systemd/system/kubelet.service",
  mode: 0o644,
  content: `[Unit]
Description=kubelet
Wants=containerd.service network-online.target
After=containerd.service network-online.target
# This leaves the first start to kubeadm.
ConditionPathExists=/var/lib/kubelet/config.yaml
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
`,
};
