#!/bin/bash
# Turns swap off, and notes what was on
set -euo pipefail
: "${os_dir:?}" "${old_swap:?}"

! systemd-detect-virt --quiet --container || exit 0
devices=$(swapon --show=PRIO,NAME --noheadings --raw)
[[ $devices ]] || exit 0
mkdir -p "$os_dir"
# A unit is noted as well as its device, since only the unit can make a zram or an encrypted device again.
{
  systemctl list-units --type=swap --state=active --plain --no-legend --full | while read -r unit _; do echo "unit $unit"; done
  echo "$devices"
} | while read -r line; do grep -qsxF -- "$line" "$old_swap" || echo "$line" >>"$old_swap"; done
swapoff --all
