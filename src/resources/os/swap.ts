import type { HostFile } from "../../clients/host/files.ts";
import { shell } from "../../clients/host/shell.ts";
import { unitPath } from "../../node/paths.ts";
import { printFile } from "../../node/probes.ts";
import { osPaths } from "./paths.ts";
import restoreSwapText from "./restore-swap.sh";
import swapOffText from "./swap-off.sh";

/** On a host whose swap is to stay off. The kubelet's unit and the agent both run it. */
export const swapOffPath = "/opt/keeladm/swap-off";
const kubeletDropInPath = unitPath("kubelet.service.d/keeladm-swap.conf");
/** systemd applies it to every swap unit: those of fstab, of zram-generator, of the partition table, and the user's own. */
const swapDropInPath = unitPath("swap.d/keeladm.conf");
/** zram-generator's set-up fails on a device that it has not reset, and would be tried with every unit that starts. */
const zramDropInPath = unitPath("systemd-zram-setup@.service.d/keeladm.conf");
const dropInPaths = [swapDropInPath, zramDropInPath, kubeletDropInPath];

export const swapPaths: readonly string[] = [...dropInPaths, swapOffPath];

/** A container's swap is its machine's. */
export const swapProbe = `[[ -e /run/systemd/container ]] || { ${printFile("/proc/swaps")}; }`;

export const parseSwaps = (text: string): string[] =>
  [...text.matchAll(/^\/\S*/gm)].map(([path]) => path.replaceAll("\\040", " "));

export const swapOffScript: string = shell(swapOffText, { os_dir: osPaths.folder, old_swap: osPaths.oldSwap });

/** A zram device that holds a file system is still set up. */
const zramDropIn = `[Unit]
ConditionPathExists=|!${swapOffPath}
ConditionPathExists=|!/run/systemd/generator/dev-%i.swap
`;

/** fstab and the units stay as they are. */
export const swapFiles: readonly HostFile[] = [
  { path: swapOffPath, content: swapOffScript, mode: 0o755 },
  { path: kubeletDropInPath, content: `[Service]\nExecStartPre=${swapOffPath}\n`, mode: 0o644 },
  { path: swapDropInPath, content: `[Unit]\nConditionPathExists=!${swapOffPath}\n`, mode: 0o644 },
  { path: zramDropInPath, content: zramDropIn, mode: 0o644 },
];

export const restoreSwapScript: string = shell(restoreSwapText, {
  swap_paths: swapPaths,
  drop_in_dirs: dropInPaths.map((path) => path.replace(/\/[^/]+$/, "")),
  old_swap: osPaths.oldSwap,
});
