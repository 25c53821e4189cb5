import { rename } from "node:fs/promises";
import { join } from "node:path";
import { digestOf, streamedFile, type Streamed } from "../clients/host/files.ts";
import { script } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { removeFolder } from "../providers/local/disk.ts";
import { guestUser, type GuestImage } from "../providers/local/guest-disk.ts";
import { cached, type Builder } from "./cache.ts";
import { osPrograms, writePackageRepository } from "./os-packages.ts";
import { buildRoot, type RootRecipe } from "./root-file-system.ts";
import diskText from "./scripts/make-guest-disk.sh";

const guestSystem = "debian-13";

/** Debian as a provider hands it over, with nothing of Kubernetes. */
export const guestRecipe: RootRecipe = {
  suite: "trixie",
  packages: [
    ["linux-image-cloud-amd64", "initramfs-tools", "zstd", "udev", "kmod", "e2fsprogs"],
    ["dbus", "libpam-systemd", "login", "sudo", "procps", "iproute2", "ca-certificates"],
    ["systemd-resolved", "systemd-timesyncd", "apparmor"],
  ].flat(),
  files: [
    { path: "/etc/fstab", content: "/dev/vda / ext4 defaults,discard 0 1\n/dev/vdb none swap sw 0 0\n", mode: 0o644 },
    { path: `/etc/sudoers.d/${guestUser.name}`, content: `${guestUser.name} ALL=(ALL) NOPASSWD:ALL\n`, mode: 0o440 },
    {
      path: "/etc/ssh/sshd_config.d/keys-only.conf",
      content: "PasswordAuthentication no\nPermitRootLogin no\n",
      mode: 0o644,
    },
  ],
  // The generator reads the guest's address from the kernel's command line.
  units: [["enable", "systemd-networkd", "systemd-network-generator", "systemd-resolved"]],
};

const diskScript = shell(diskText, { user_id: guestUser.id, user_name: guestUser.name });

const nameOf = (recipe: RootRecipe): string => `guest-${digestOf([recipe, diskScript]).slice(0, 8)}`;

/** What a virtual machine boots from. */
export async function guestImage(builder: Builder, recipe: RootRecipe = guestRecipe): Promise<GuestImage> {
  const { machine, report } = builder;
  const folder = await cached(builder, nameOf(recipe), async (draft) => {
    report("building the virtual machines' Debian disk (once)");
    const root = await buildRoot(machine, draft, recipe);
    await run(machine, script(diskScript, draft));
    await removeFolder(machine, root);
  });
  return { disk: join(folder, "disk"), kernel: join(folder, "kernel"), initrd: join(folder, "initrd") };
}

/**
 * The package repository that a bundle carries, for guests, which can reach none. It is named after their disk, so
 * that it is never older than what they have installed.
 */
export async function guestPackages(builder: Builder): Promise<Streamed> {
  const name = `${nameOf(guestRecipe)}-packages-${digestOf(osPrograms).slice(0, 8)}`;
  const folder = await cached(builder, name, async (draft) => {
    builder.report("fetching Debian's packages for the virtual machines (once)");
    await rename(
      await writePackageRepository(builder.machine, guestSystem, "amd64", draft),
      join(draft, "packages.tar"),
    );
    await removeFolder(builder.machine, join(draft, guestSystem));
  });
  return streamedFile(join(folder, "packages.tar"));
}
