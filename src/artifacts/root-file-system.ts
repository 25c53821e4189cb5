import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { sha256, writeFiles, type HostFile } from "../clients/host/files.ts";
import { script, type Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import type { HostImage } from "../providers/local/disk.ts";
import { cached, type Builder } from "./cache.ts";
import { aptOption } from "./os-packages.ts";
import { maskedUnits, rootFiles, runtimeFiles } from "./root-files.ts";
import tidyScript from "./scripts/tidy-root.sh";

export interface RootRecipe {
  readonly suite: string;
  /** Beyond systemd and sshd. */
  readonly packages: readonly string[];
  readonly files: readonly HostFile[];
  /** Each a line of arguments for systemctl. */
  readonly units: readonly (readonly string[])[];
}

/** Debian, with all that a node needs but Kubernetes itself. */
export const nodeRecipe: RootRecipe = {
  suite: "trixie",
  packages: [
    ["dbus", "sudo", "procps", "curl", "ca-certificates"],
    ["containerd", "runc", "containernetworking-plugins", "iproute2", "iptables", "nftables", "conntrack"],
    ["haproxy", "keepalived", "nodejs", "etcd-client"],
    // These are here to be made into images.
    ["etcd-server", "catatonit", "busybox-static"],
  ].flat(),
  files: runtimeFiles,
  units: [
    ["disable", "etcd", "haproxy", "keepalived"],
    ["enable", "kubelet"],
  ],
};

/** Names what was built from a recipe, so that a changed recipe builds anew and old hosts keep their layers. */
export const nameOf = (recipe: RootRecipe): string =>
  sha256(JSON.stringify([recipe, rootFiles, maskedUnits])).slice(0, 8);

/** Installs Debian in `draft/root`, and returns that path. It has no keys and no machine id. */
export async function buildRoot(machine: Host, draft: string, recipe: RootRecipe): Promise<string> {
  const root = join(draft, "root");
  const packages = ["systemd", "systemd-sysv", "openssh-server", ...recipe.packages];
  const options = ["--variant=minbase", await aptOption(machine, draft), `--include=${packages.join(",")}`];
  // In a mount namespace of its own, an interrupted build leaves no /proc or /dev mounted in the cache.
  await run(machine, ["unshare", "--mount", "mmdebstrap", ...options, recipe.suite, root]);
  await writeFiles(
    machine,
    recipe.files.map((file) => ({ ...file, path: join(root, file.path) })),
  );
  for (const args of recipe.units) await run(machine, ["chroot", root, "systemctl", "--root=/", ...args]);
  await run(machine, script(tidyScript, root));
  return root;
}

/** What a container host with no Kubernetes boots from. Its one layer is the root file system. */
export async function rootImage(builder: Builder, recipe: RootRecipe): Promise<HostImage & { readonly root: string }> {
  const folder = await cached(builder, `debian-${nameOf(recipe)}`, async (draft) => {
    builder.report("building the hosts' Debian root file system (once)");
    await buildRoot(builder.machine, draft, {
      ...recipe,
      files: [...rootFiles, ...recipe.files],
      units: [...recipe.units, ["mask", ...maskedUnits]],
    });
    await mkdir(join(draft, "seed"));
  });
  return { root: join(folder, "root"), layers: [join(folder, "root")], seed: join(folder, "seed") };
}
