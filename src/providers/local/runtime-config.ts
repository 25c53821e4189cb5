import { volumes } from "./disk.ts";

// In the order of their bits in the kernel's masks.
const capabilityNames = `CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
  NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE
  SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL
  SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`.split(
  /\s+/,
);

/** These reach the real machine's modules, hardware, power and clock. */
const withheld = new Set(["SYS_MODULE", "SYS_RAWIO", "SYS_BOOT", "SYS_TIME", "WAKE_ALARM", "AUDIT_CONTROL"]);

/** Everything under /proc/sys but `net` is shared with the real machine. */
const globalSettings = ["abi", "debug", "dev", "fs", "kernel", "user", "vm"].map((name) => `/proc/sys/${name}`);

/** Each start of a host is a boot, though the kernel runs on. */
const bootScript = `cat /proc/sys/kernel/random/uuid >/run/boot-id
mount --bind /run/boot-id /proc/sys/kernel/random/boot_id
exec /usr/local/sbin/boot`;

const gibibyte = 1024 ** 3;

/**
 * A sixteenth of the usual, so that the rest of the machine comes first. At the least there is, a host could starve
 * while it holds one of the kernel's locks, and everything else would then wait with it.
 */
export const hostCpuShares = 64;

export interface Container {
  readonly id: string;
  readonly hostName: string;
  readonly folder: string;
}

/** The OCI configuration of a host. `heldCapabilities` is this process's bounding set: runc cannot grant more. */
export function runtimeConfig({ id, hostName, folder }: Container, heldCapabilities: bigint): object {
  const capabilities = capabilityNames
    .filter((name, bit) => (heldCapabilities >> BigInt(bit)) & 1n && !withheld.has(name))
    .map((name) => `CAP_${name}`);
  const mount = (type: string, destination: string, ...options: string[]): object => ({
    type,
    source: type,
    destination,
    options,
  });
  return {
    ociVersion: "1.0.2",
    hostname: hostName,
    root: { path: "root" },
    process: {
      args: ["sh", "-ec", bootScript],
      cwd: "/",
      user: { uid: 0, gid: 0 },
      env: ["container=keeladm", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"],
      capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
    },
    mounts: [
      mount("proc", "/proc"),
      mount("tmpfs", "/dev", "mode=755"),
      mount("tmpfs", "/dev/shm", "mode=1777"),
      mount("devpts", "/dev/pts", "newinstance", "ptmxmode=0666"),
      mount("tmpfs", "/run", "mode=755"),
      mount("sysfs", "/sys", "ro"),
      mount("cgroup", "/sys/fs/cgroup", "rw"),
      ...Object.entries(volumes).map(([name, destination]) => ({
        type: "bind",
        source: `${folder}/${name}`,
        destination,
        options: ["rbind"],
      })),
    ],
    linux: {
      // Relative, so that the host stays below the caller's cgroup and within its limits.
      cgroupsPath: id,
      namespaces: ["cgroup", "pid", "mount", "uts", "ipc", "network"].map((type) => ({ type })),
      readonlyPaths: [...globalSettings, "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"],
      resources: {
        // runc adds its own short list to this: null, zero, random, tty and the like.
        devices: [{ allow: false, access: "rwm" }],
        cpu: { shares: hostCpuShares },
        memory: { limit: 4 * gibibyte },
        pids: { limit: 4096 },
      },
    },
  };
}
