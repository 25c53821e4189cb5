import type { HostFile } from "../../clients/host/files.ts";
import { unitPath } from "../../node/paths.ts";
import { printFile } from "../../node/probes.ts";
import { osPaths } from "./paths.ts";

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

/** A unit is noted as well as its device, since only the unit can make a zram or an encrypted device again. */
export const swapOffScript = `
! systemd-detect-virt --quiet --container || exit 0
devices=$(swapon --show=PRIO,NAME --noheadings --raw)
[[ $devices ]] || exit 0
mkdir -p ${osPaths.folder}
{
  systemctl list-units --type=swap --state=active --plain --no-legend --full | while read -r unit _; do echo "unit $unit"; done
  echo "$devices"
} | while read -r line; do grep -qsxF -- "$line" ${osPaths.oldSwap} || echo "$line" >>${osPaths.oldSwap}; done
swapoff --all`;

/** A zram device that holds a file system is still set up. */
const zramDropIn = `[Unit]
ConditionPathExists=|!${swapOffPath}
ConditionPathExists=|!/run/systemd/generator/dev-%i.swap
`;

/** fstab and the units stay as they are. */
export const swapFiles: readonly HostFile[] = [
  { path: swapOffPath, content: `#!/bin/bash\nset -euo pipefail${swapOffScript}\n`, mode: 0o755 },
  { path: kubeletDropInPath, content: `[Service]\nExecStartPre=${swapOffPath}\n`, mode: 0o644 },
  { path: swapDropInPath, content: `[Unit]\nConditionPathExists=!${swapOffPath}\n`, mode: 0o644 },
  { path: zramDropInPath, content: zramDropIn, mode: 0o644 },
];

// A device that has gone since must not keep the host from being reset. Negative priorities are the kernel's own.
export const restoreSwapScript = `
rm -f ${swapPaths.join(" ")}
rmdir ${dropInPaths.map((path) => path.replace(/\/[^/]+$/, "")).join(" ")} 2>/dev/null || true
if [[ -e ${osPaths.oldSwap} ]]; then
  systemctl daemon-reload
  # zram-generator's own reset can lose a race with udev. A device that another program has made must stay as it is.
  for name in $(grep -oP '^unit dev-\\Kzram\\d+' ${osPaths.oldSwap}); do
    [[ ! -e /run/systemd/generator/dev-$name.swap ]] || systemctl is-active --quiet systemd-zram-setup@$name ||
      { udevadm settle; echo 1 >/sys/block/$name/reset; systemctl reset-failed systemd-zram-setup@$name; } 2>/dev/null || true
  done
  while read -r priority name; do
    if [[ $priority == unit ]]; then timeout 30 systemctl start -- "$name"
    elif ((priority < 0)); then swapon -- "$(printf %b "$name")"
    else swapon --priority "$priority" -- "$(printf %b "$name")"
    fi </dev/null 2>/dev/null || true
  done <${osPaths.oldSwap}
  rm ${osPaths.oldSwap}
fi`;
