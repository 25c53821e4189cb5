import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { nameOf, nodeRecipe } from "../../../src/artifacts/root-file-system.ts";
import { sha256 } from "../../../src/clients/host/files.ts";
import { script } from "../../../src/clients/host/host.ts";
import { run } from "../../../src/clients/host/run.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { cachedFolder, online, packages } from "./machine.ts";

// Nothing is left enabled, so that each host can be given its own. Ubuntu's sudo and coreutils lie beside Debian's.
const installScript = `
cd -- "$1"
ln -s "$2" lower
mount -t overlay overlay -o lowerdir=lower,upperdir=layer,workdir=work root
mount -t proc proc root/proc
mount --rbind /dev root/dev
for folder in run tmp var/lib/apt/lists var/cache/apt; do mount -t tmpfs tmpfs root/$folder; done
for file in /etc/resolv.conf /etc/hosts; do [[ -e root$file ]] || touch root$file; mount --bind $file root$file; done
apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date Acquire::http::Proxy >root/run/apt.conf
export APT_CONFIG=/run/apt.conf DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 TMPDIR=/tmp
printf '#!/bin/sh\\nexit 101\\n' | install /dev/stdin root/usr/sbin/policy-rc.d
chroot root apt-get -qq update
chroot root apt-get -qqy -o DPkg::Options::=--force-unsafe-io install --no-install-recommends \\
  ufw firewalld network-manager rust-coreutils sudo-rs
chroot root systemctl disable ufw firewalld NetworkManager NetworkManager-wait-online
rm root/usr/sbin/policy-rc.d`;

/** A node's image with what stock servers have installed. */
export async function stockImage() {
  const { hostImage } = await packages();
  const folder = await cachedFolder(
    `stock-${nameOf(nodeRecipe)}-${sha256(installScript).slice(0, 8)}`,
    async (draft) => {
      for (const name of ["layer", "work", "root"]) mkdirSync(join(draft, name));
      await run(thisMachine(), [
        ...online,
        "unshare",
        "--mount",
        ...script(installScript, draft, hostImage.layers.at(-1)),
      ]);
    },
  );
  return { ...hostImage, layers: [join(folder, "layer"), ...hostImage.layers] };
}
