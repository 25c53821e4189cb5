import { existsSync } from "node:fs";
import { join } from "node:path";
import { qemuProgram } from "./requirements.ts";
import { hostCpuShares, type Container } from "./runtime-config.ts";

/** `tcg` is QEMU's emulator. */
export type Accelerator = "kvm" | "tcg";

export interface Guest extends Container {
  readonly accelerator: Accelerator;
  /** The path of the network namespace that has its tap. */
  readonly namespace: string;
  readonly tap: string;
  readonly hardwareAddress: string;
  readonly address: string;
  readonly gateway: string;
  readonly nameServers: readonly string[];
  readonly routeOut: boolean;
}

/** From a range that neither Debian nor systemd gives out. */
export const qemuUser = 60_900;
export const guestDisks = ["disk", "swap"] as const;

const gibibyte = 1024 ** 3;

const processors: Record<Accelerator, readonly string[]> = {
  kvm: ["-accel", "kvm", "-cpu", "host"],
  // The least that is x86-64-v2, which some images need. Programs would take AES-NI and AVX for fast paths, and the
  // emulator calls out for each such instruction. A control plane overflows 512 MiB of translated code, and all of it is
  // then thrown away and translated again. With one thread for both processors, its API server never becomes healthy.
  tcg: ["-accel", "tcg,thread=multi,tb-size=2048", "-cpu", "Nehalem"],
};

const emulatedKernel = [
  // The emulator does not speculate, and its clock only seems to stall when this machine is busy.
  ["mitigations=off", "tsc=reliable", "no_timer_check", "nowatchdog"],
  // Clearing pages that may never be used is slow there.
  ["init_on_alloc=0", "transparent_hugepage=madvise"],
  // A program that is loaded at a new address is translated anew, which doubles the cost of starting it.
  ["norandmaps"],
  // One thread may run its old translation of code that the other has just patched, and the kernel dies of a stray int3.
  // It would then hang for good.
  ["panic=5"],
  // Hides SSSE3 from OpenSSL. Without it SSH's cipher is five times as fast.
  ["systemd.setenv=OPENSSL_ia32cap=~0x20000000000"],
].flat();

const commonArguments = (accelerator: Accelerator): string[] =>
  [
    [qemuProgram, "-machine", "q35,sata=off,smbus=off", ...processors[accelerator], "-smp", "2"],
    ["-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio", "-kernel", "/guest/kernel"],
    ["-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"],
  ].flat();

const kernelLine = (accelerator: Accelerator, ...words: string[]): string =>
  ["console=ttyS0", ...(accelerator === "tcg" ? emulatedKernel : []), ...words].join(" ");

/** The OCI configuration that runs a guest. */
export function guestConfig(guest: Guest): object {
  const { id, folder, accelerator, namespace, tap, hardwareAddress, address, gateway, nameServers, routeOut } = guest;
  const network = [
    `ip=${address}::${gateway}:255.255.255.0::eth0:off`,
    ...nameServers.map((server) => `nameserver=${server}`),
    // It would keep asking for its servers' addresses, and systemd-resolved retries each refusal in a tight loop.
    ...(routeOut ? [] : ["systemd.mask=systemd-timesyncd.service"]),
  ];
  const args = [
    commonArguments(accelerator),
    ["-m", "3G", "-initrd", "/guest/initrd", "-device", "virtio-rng-pci"],
    ["-append", kernelLine(accelerator, "root=/dev/vda", "ro", "noresume", "net.ifnames=0", ...network)],
    // A raw format is never guessed at, so nothing that a guest writes can name a file of this machine.
    guestDisks.flatMap((name) => ["-drive", `file=/guest/${name},format=raw,if=virtio,discard=unmap`]),
    ["-netdev", `tap,id=cable,ifname=${tap},script=no,downscript=no`],
    ["-device", `virtio-net-pci,netdev=cable,mac=${hardwareAddress},romfile=`],
  ].flat();
  const files = [
    ...["kernel", "initrd"].map((name) => bound(join(folder, name), `/guest/${name}`, "ro")),
    ...guestDisks.map((name) => bound(join(folder, name), `/guest/${name}`, "rw")),
  ];
  return confined({ id, args, accelerator, files, namespace });
}

/** The OCI configuration that boots a kernel with no disk, to its panic. It ends within `seconds` in any case. */
export function probeConfig(id: string, accelerator: Accelerator, kernel: string, seconds: number): object {
  const args = [
    ["timeout", "--foreground", "--signal=KILL", `${seconds}`, ...commonArguments(accelerator)],
    ["-m", "512M", "-no-reboot", "-append", kernelLine(accelerator, "quiet", "panic=-1")],
  ].flat();
  return confined({ id, args, accelerator, files: [bound(kernel, "/guest/kernel", "ro")] });
}

const bound = (source: string, destination: string, access: "ro" | "rw"): object => ({
  type: "bind",
  source,
  destination,
  options: ["bind", access, "nosuid", "nodev"],
});

interface Confinement {
  readonly id: string;
  readonly args: readonly string[];
  readonly accelerator: Accelerator;
  readonly files: readonly object[];
  /** Without one, it has no network. */
  readonly namespace?: string;
}

/** A guest that broke out of QEMU would find this machine's programs, read-only, and no privilege or other file. */
function confined({ id, args, accelerator, files, namespace }: Confinement): object {
  const programs = ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache"].filter((path) => existsSync(path));
  const devices = [
    { path: "/dev/net/tun", type: "c", major: 10, minor: 200 },
    ...(accelerator === "kvm" ? [{ path: "/dev/kvm", type: "c", major: 10, minor: 232 }] : []),
  ];
  return {
    ociVersion: "1.0.2",
    root: { path: "root", readonly: true },
    process: {
      args,
      cwd: "/",
      user: { uid: qemuUser, gid: qemuUser },
      env: ["PATH=/usr/local/bin:/usr/bin:/bin"],
      capabilities: { bounding: [] },
      noNewPrivileges: true,
    },
    mounts: [
      { type: "proc", source: "proc", destination: "/proc" },
      { type: "tmpfs", source: "tmpfs", destination: "/dev", options: ["mode=755"] },
      ...programs.map((path) => bound(path, path, "ro")),
      ...files,
    ],
    linux: {
      cgroupsPath: id,
      namespaces: [
        ...["cgroup", "pid", "mount", "uts", "ipc"].map((type) => ({ type })),
        { type: "network", path: namespace },
      ],
      devices: devices.map((device) => ({ ...device, fileMode: 0o600, uid: qemuUser, gid: qemuUser })),
      resources: {
        devices: [
          { allow: false, access: "rwm" },
          ...devices.map(({ type, major, minor }) => ({ allow: true, type, major, minor, access: "rw" })),
        ],
        // As for a container host, which an emulator beside it would otherwise starve.
        cpu: { shares: hostCpuShares },
        memory: { limit: 6 * gibibyte },
        pids: { limit: 512 },
      },
    },
  };
}
