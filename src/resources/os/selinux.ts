import { shell } from "../../clients/host/shell.ts";
import { printFile } from "../../node/probes.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { osPaths } from "./paths.ts";
import permissiveText from "./set-permissive.sh";

const switchPath = "/sys/fs/selinux/enforce";
const configPath = "/etc/selinux/config";
/** Turns the owner's line into a comment, from which it is put back. */
const mark = "# Before keeladm: ";

/** Prints nothing where the kernel runs without SELinux, whatever the configuration says. */
export const selinuxProbe = `${printFile(switchPath)} && ${printFile(configPath)}`;

/** Now, or from the next boot. */
export const isEnforcing = (probed: string): boolean =>
  probed.startsWith("1") || /^[ \t]*SELINUX[ \t]*=[ \t]*enforcing/im.test(probed);

export function* selinuxProblems(enforcing: boolean, { selinux }: Cluster["os"]): Generator<string> {
  if (enforcing && selinux !== "permissive")
    yield "SELinux is enforcing, now or from the next boot, and kubeadm needs it permissive; `os: {selinux: permissive}` in the file lets keeladm set that";
}

export const permissiveScript: string = shell(permissiveText, {
  os_dir: osPaths.folder,
  was_enforcing: osPaths.wasEnforcing,
  selinux_switch: switchPath,
  selinux_config: configPath,
  mark,
});

// A mode that the owner has chosen since then stays.
export const restoreSelinuxScript = `
! grep -qs '^${mark}' ${configPath} ||
  sed --in-place --follow-symlinks -E '/^${mark}/ { N; s/^${mark}(.*)\\nSELINUX=permissive$/\\1/; t; s/.*\\n//; }' ${configPath}
[[ ! -e ${osPaths.wasEnforcing} || ! -e ${switchPath} ]] || echo 1 >${switchPath}`;
