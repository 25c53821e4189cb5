import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { attempt, lines, run } from "../../clients/host/run.ts";
import { generateKey } from "../../clients/host/tools.ts";
import { KeeladmError } from "../../errors.ts";
import copyScript from "./copy-guest-image.sh";
import { identityFiles, type HostIdentity } from "./disk.ts";

/** What a virtual machine boots from. */
export interface GuestImage {
  /** An ext4 file system, as a sparse file. */
  readonly disk: string;
  readonly kernel: string;
  readonly initrd: string;
}

export const guestUser = { name: "debian", id: 1000 } as const;

export const guestKeyPath = (folder: string): string => join(folder, "host_key");

/** Fills a new guest's folder. Its disk is written without being mounted, and this machine never reads it again. */
export async function layOutGuest(
  machine: Host,
  folder: string,
  { disk, kernel, initrd }: GuestImage,
  identity: HostIdentity,
): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await run(machine, script(copyScript, folder, disk, kernel, initrd));
  await generateKey(machine, guestKeyPath(folder));
  const authorizedKeys = `/home/${guestUser.name}/.ssh/authorized_keys`;
  const files = identityFiles(identity, authorizedKeys);
  await writeFiles(
    machine,
    files.map((file, index) => ({ ...file, path: join(folder, `files/${index}`) })),
  );
  const requests = [
    ...files.map(({ path }, index) => `write files/${index} ${path}`),
    ...["", ".pub"].map((end) => `write ${guestKeyPath(".")}${end} /etc/ssh/ssh_host_ed25519_key${end}`),
    ...["uid", "gid"].map((field) => `set_inode_field ${authorizedKeys} ${field} ${guestUser.id}`),
  ];
  const { status, stderr } = await attempt(machine, ["env", "--chdir", folder, "debugfs", "-w", "-f", "-", "disk"], {
    input: `${requests.join("\n")}\n`,
  });
  // Its status is 0 even when a request fails. Beyond its version, it writes only failures here.
  const failures = lines(stderr).filter((line) => !/^debugfs \d/.test(line));
  if (status !== 0 || failures.length > 0)
    throw new KeeladmError([`cannot write to the disk of ${identity.hostName}`, ...failures].join("\n  "));
  await Promise.all([rm(join(folder, "files"), { recursive: true }), rm(guestKeyPath(folder))]);
  await run(machine, ["sync", "--", ...["disk", "swap", "kernel", "initrd"].map((name) => join(folder, name))]);
}
