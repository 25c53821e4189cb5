import type { HostFile } from "../clients/host/files.ts";
import { packagedRepository } from "../kubeadm/images.ts";
import { containerdConfig, kubeletUnit } from "./runtime-files.ts";

export const sandboxImage = `${packagedRepository}/pause:sandbox`;

const boot = `#!/bin/sh
set -e
# The kubelet insists on these values. They belong to the real machine, so it is shown stand-ins.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \\
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  standIn=/run/sysctl-stand-ins/\${setting%=*}
  mkdir -p "\${standIn%/*}"
  echo "\${setting#*=}" >"$standIn"
  mount --bind "$standIn" "/proc/sys/\${setting%=*}"
done
# It also insists on opening the kernel's log.
ln -sf /dev/null /dev/kmsg
mount --make-rshared /
exec /sbin/init
`;

/** What turns a Debian root file system into a local host. None of it belongs on a real server. */
export const rootFiles: readonly HostFile[] = [
  { path: "/usr/local/sbin/boot", content: boot, mode: 0o755 },
  { path: "/etc/ssh/sshd_config.d/keys-only.conf", content: "PasswordAuthentication no\n", mode: 0o644 },
];

/** For a root file system that has Debian's containerd. */
export const runtimeFiles: readonly HostFile[] = [
  containerdConfig({ sandboxImage, cniFolder: "/usr/lib/cni", localHost: true }),
  kubeletUnit,
];

/** These would act on the real machine's kernel or devices, or reach for a network. */
export const maskedUnits: readonly string[] = [
  ...["udevd", "sysctl", "modules-load", "binfmt", "pstore", "logind", "firstboot"].map(
    (name) => `systemd-${name}.service`,
  ),
  ...["console-getty", "getty@", "getty-static", "modprobe@", "sshd-keygen", "e2scrub_reap"].map(
    (name) => `${name}.service`,
  ),
  ...["config", "debug", "tracing"].map((name) => `sys-kernel-${name}.mount`),
  ...["apt-daily", "apt-daily-upgrade", "dpkg-db-backup", "fstrim"].map((name) => `${name}.timer`),
  "dev-hugepages.mount",
  "proc-sys-fs-binfmt_misc.automount",
  "systemd-journald-audit.socket",
  "swap.target",
];
