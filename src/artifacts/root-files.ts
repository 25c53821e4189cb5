import type { HostFile } from "../clients/host/files.ts";
import { packagedRepository } from "../kubeadm/images.ts";
import { containerdConfig, kubeletUnit } from "./runtime-files.ts";
import boot from "./scripts/boot.sh";

export const sandboxImage = `${packagedRepository}/pause:sandbox`;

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
