import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, rename, symlink } from "node:fs/promises";
import { join } from "node:path";
import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { generateKey } from "../../clients/host/tools.ts";
import { unlessMissing } from "../../errors.ts";

/** What a container host boots from. */
export interface HostImage {
  /** Folders that are laid over one another, read-only. The first is on top. */
  readonly layers: readonly string[];
  /** A folder whose subfolders seed the host's `volumes`, by their last name. */
  readonly seed: string;
}

/** Real folders rather than parts of the overlay, because what runs there makes overlays of its own. */
export const volumes = { containerd: "/var/lib/containerd", kubelet: "/var/lib/kubelet" } as const;

/** What tells one host from another. */
export interface HostIdentity {
  readonly hostName: string;
  readonly address: string;
  readonly authorizedKey: string;
}

export function identityFiles({ hostName, address, authorizedKey }: HostIdentity, authorizedKeys: string): HostFile[] {
  return Object.entries({
    "/etc/hostname": `${hostName}\n`,
    "/etc/hosts": `127.0.0.1 localhost\n::1 localhost\n${address} ${hostName}\n`,
    "/etc/machine-id": `${randomBytes(16).toString("hex")}\n`,
    [authorizedKeys]: authorizedKey,
  }).map(([path, content]) => ({ path, content, mode: 0o644 }));
}

export const hasDisk = (folder: string): boolean => existsSync(folder);

/** Renamed first, so that a removal that is cut short leaves nothing that looks like a disk. */
export async function removeDisk(machine: Host, folder: string): Promise<void> {
  await removeFolder(machine, draftOf(folder));
  await unlessMissing(rename(folder, draftOf(folder)));
  await removeFolder(machine, draftOf(folder));
}

export async function removeFolder(machine: Host, folder: string): Promise<void> {
  await run(machine, ["rm", "-rf", "--one-file-system", "--", folder]);
}

const draftOf = (folder: string): string => `${folder}.part`;

/** Makes a new host's folder. It takes its final name only when `layOut` has filled it. */
export async function createDisk(
  machine: Host,
  folder: string,
  layOut: (draft: string) => Promise<void>,
): Promise<void> {
  await removeFolder(machine, draftOf(folder));
  await layOut(draftOf(folder));
  await rename(draftOf(folder), folder);
}

export const containerKeyPath = (folder: string): string => join(folder, "upper/etc/ssh/ssh_host_ed25519_key");

export async function layOutContainer(
  machine: Host,
  folder: string,
  image: HostImage,
  identity: HostIdentity,
): Promise<void> {
  const folders = ["work", "root", "layers", "upper/etc/ssh", ...Object.keys(volumes)];
  await run(machine, ["install", "-d", "-m", "755", ...folders.map((name) => join(folder, name))]);
  // Links keep the home folder's path, with whatever commas and colons it has, out of the mount's options.
  await Promise.all(image.layers.map((layer, index) => symlink(layer, join(folder, "layers", `${index}`))));
  await seedVolumes(machine, image.seed, folder);
  const files = identityFiles(identity, "/root/.ssh/authorized_keys");
  await writeFiles(
    machine,
    files.map((file) => ({ ...file, path: join(folder, "upper", file.path) })),
  );
  await chmod(join(folder, "upper/root"), 0o700);
  await generateKey(machine, containerKeyPath(folder));
}

/** Unpacked images never change, so hosts share them by hard links. Each gets its own copy of the databases. */
async function seedVolumes(machine: Host, seed: string, folder: string): Promise<void> {
  await run(machine, ["cp", "--archive", "--link", `${seed}/.`, folder]);
  const unshare = ["-exec", "cp", "--remove-destination", "{}", `${folder}/{}`, ";"];
  await run(machine, ["env", "--chdir", seed, "find", ".", "-maxdepth", "3", "-name", "*.db", ...unshare]);
}
