import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sha256, writeFiles } from "../host/files.ts";
import { script } from "../host/host.ts";
import { run } from "../host/run.ts";
import { cached, type Builder } from "./cache.ts";
import { maskedUnits, rootFiles } from "./root-files.ts";

const suite = "trixie";
const packages = [
  ["systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "procps", "curl", "ca-certificates"],
  ["containerd", "runc", "containernetworking-plugins", "iproute2", "iptables", "nftables", "conntrack"],
  ["haproxy", "nodejs", "etcd-client"],
  // These are here to be made into images.
  ["etcd-server", "catatonit", "busybox-static"],
].flat();

/** Names what was built from this recipe, so that a changed recipe builds anew and old hosts keep their layers. */
export const rootRecipe = sha256(JSON.stringify([suite, packages, rootFiles, maskedUnits])).slice(0, 8);

const aptSettings = ["Acquire::Check-Valid-Until", "Acquire::Check-Date", "Acquire::http::Proxy"];

const tidyScript = `
cd -- "$1"
rm -rf etc/ssh/ssh_host_* etc/apt/apt.conf.d/99mmdebstrap var/lib/etcd var/lib/dbus/machine-id
: >etc/resolv.conf
# Otherwise each host would redo the installation's last steps when it first boots.
touch etc/.updated var/.updated`;

/** Debian, with systemd, sshd and all that a node needs but Kubernetes itself. */
export async function rootFileSystem(builder: Builder): Promise<string> {
  const { machine, report } = builder;
  const folder = await cached(builder, `debian-${rootRecipe}`, async (draft) => {
    report("building the hosts' Debian root file system (once)");
    const root = join(draft, "root");
    // mmdebstrap ignores this machine's apt settings, though its proxy or mirror may depend on them.
    const settings = join(draft, "apt.conf");
    await writeFile(settings, await run(machine, ["apt-config", "dump", ...aptSettings]), { mode: 0o600 });
    const options = ["--variant=minbase", `--aptopt=${settings}`, `--include=${packages.join(",")}`];
    // In a mount namespace of its own, an interrupted build leaves no /proc or /dev mounted in the cache.
    await run(machine, ["unshare", "--mount", "mmdebstrap", ...options, suite, root]);
    await writeFiles(
      machine,
      rootFiles.map((file) => ({ ...file, path: join(root, file.path) })),
    );
    const systemctl = (...args: string[]): Promise<string> =>
      run(machine, ["chroot", root, "systemctl", "--root=/", ...args]);
    await systemctl("disable", "etcd", "haproxy");
    await systemctl("mask", ...maskedUnits);
    await systemctl("enable", "kubelet");
    await run(machine, script(tidyScript, root));
  });
  return join(folder, "root");
}
