import { existsSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { freemem } from "node:os";
import type { Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { isInstalled } from "../../clients/host/tools.ts";
import { KeeladmError } from "../../errors.ts";

/** The programs that local hosts need on this machine, with Debian's and Ubuntu's packages for them. */
const packages: Record<string, string> = {
  runc: "runc",
  ip: "iproute2",
  nft: "nftables",
  nsenter: "util-linux",
  ssh: "openssh-client",
  curl: "curl ca-certificates",
  mmdebstrap: "mmdebstrap debian-archive-keyring",
};

export const qemuProgram = "qemu-system-x86_64";
const guestPackages: Record<string, string> = { [qemuProgram]: "qemu-system-x86", debugfs: "e2fsprogs" };

/** Which hosts the tools are for. Virtual machines need all that containers do, and more. */
export interface HostKind {
  readonly vm?: boolean | undefined;
}

export function requireGuestArchitecture(architecture: string = process.arch): void {
  if (architecture === "x64") return;
  throw new KeeladmError(`local virtual machines need an x86-64 machine, and this one is ${architecture}`, {
    hint: "Containers work here: leave out --vm, or `vm` in the file.",
  });
}

export function requireRootOnLinux(
  platform: string = process.platform,
  userId: number | undefined = process.getuid?.(),
): void {
  if (platform !== "linux") {
    throw new KeeladmError("local hosts need Linux, and root on it", {
      hint: "Run this in a Linux virtual machine, or list servers in a cluster file and use `keeladm apply`.",
    });
  }
  if (userId !== 0) {
    throw new KeeladmError("local hosts need root, to make namespaces, mounts and network links", {
      hint: 'Run the same command as root, by putting this before it: sudo env "PATH=$PATH"',
    });
  }
}

async function missingPrograms({ vm }: HostKind): Promise<string[]> {
  requireRootOnLinux();
  if (vm) requireGuestArchitecture();
  const programs = Object.keys({ ...packages, ...(vm && guestPackages) });
  const installed = await Promise.all(programs.map(isInstalled));
  return programs.filter((_, index) => !installed[index]);
}

const packagesFor = (programs: string[]): string[] =>
  programs.flatMap((program) => (packages[program] ?? guestPackages[program])?.split(" ") ?? []);

export async function requireLocalHostTools(kind: HostKind = {}): Promise<void> {
  const missing = await missingPrograms(kind);
  if (missing.length === 0) return;
  throw new KeeladmError(`local hosts need programs that are not installed: ${missing.join(", ")}`, {
    hint: `Run \`keeladm up ${kind.vm ? "--vm " : ""}--install-tools\`, or: apt-get install ${packagesFor(missing).join(" ")}`,
  });
}

/** For Debian's packages, whether a bundle carries them or Kubernetes' images are built from them. */
export async function requireMmdebstrap(task: string, otherwise: string): Promise<void> {
  if (await isInstalled("mmdebstrap")) return;
  throw new KeeladmError(`${task} needs mmdebstrap, which is not installed`, {
    hint: `Run \`apt-get install ${packages.mmdebstrap}\`, or ${otherwise}.`,
  });
}

/** Less than local hosts need, since what is built may be for a bundle or for servers. */
export async function requireBuildTools(userId: number | undefined = process.getuid?.()): Promise<void> {
  const [task, otherwise] = ["building Kubernetes from packages", "take it from upstream, which is the default"];
  if (process.platform !== "linux" || userId !== 0)
    throw new KeeladmError(`${task} needs root on Linux`, { hint: `Run it as root, or ${otherwise}.` });
  await requireMmdebstrap(task, otherwise);
}

export async function installLocalHostTools(
  machine: Host,
  report: (text: string) => void,
  kind: HostKind = {},
): Promise<void> {
  const wanted = packagesFor(await missingPrograms(kind));
  if (wanted.length === 0) return;
  report(`installing ${wanted.join(", ")}`);
  // One unreachable third-party source fails the update, though the lists that matter have arrived.
  await run(machine, ["sh", "-c", "apt-get update -qq || true"]);
  await run(machine, [
    "env",
    "DEBIAN_FRONTEND=noninteractive",
    "apt-get",
    "install",
    "-qqy",
    "--no-install-recommends",
    ...wanted,
  ]);
}

/** A container cannot load a module, and keeladm loads none into the user's kernel. */
export function requireBridgeFiltering(): void {
  if (existsSync("/proc/sys/net/bridge")) return;
  throw new KeeladmError("local hosts need the kernel module br_netfilter, and it is not loaded", {
    hint: "To load it: modprobe br_netfilter",
  });
}

export interface Room {
  readonly memory: number;
  readonly disk: number;
}

export async function roomIn(folder: string): Promise<Room> {
  const { bavail, bsize } = await statfs(folder);
  return { memory: freemem(), disk: bavail * bsize };
}

/** Each host has its own limit, but together they could still take all that the machine has. */
export function requireRoom(host: string, room: Room, { vm }: HostKind = {}): void {
  const neededGibibytes: Room = vm ? { memory: 4, disk: 4 } : { memory: 1, disk: 2 };
  for (const resource of ["memory", "disk"] as const) {
    const free = room[resource] / 1024 ** 3;
    if (free >= neededGibibytes[resource]) continue;
    throw new KeeladmError(
      `local host ${host} needs ${neededGibibytes[resource]} GiB of free ${resource}, and this machine has ${free.toFixed(1)}`,
      { hint: "Ask for fewer hosts, or remove a cluster with `keeladm down`." },
    );
  }
}
