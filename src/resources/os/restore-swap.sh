#!/bin/bash
# Turns on the swap that keeladm turned off
set -euo pipefail
: "${swap_paths[@]:?}" "${drop_in_dirs[@]:?}" "${old_swap:?}"

rm -f "${swap_paths[@]}"
rmdir "${drop_in_dirs[@]}" 2>/dev/null || true
if [[ -e $old_swap ]]; then
  systemctl daemon-reload
  # zram-generator's own reset can lose a race with udev. A device that another program has made must stay as it is.
  # shellcheck disable=SC2013 # Each line is one word.
  for name in $(grep -oP '^unit dev-\Kzram\d+' "$old_swap"); do
    [[ ! -e /run/systemd/generator/dev-$name.swap ]] || systemctl is-active --quiet "systemd-zram-setup@$name" ||
      { udevadm settle; echo 1 >"/sys/block/$name/reset"; systemctl reset-failed "systemd-zram-setup@$name"; } 2>/dev/null || true
  done
  # A device that has gone since must not keep the host from being reset. Negative priorities are the kernel's own.
  while read -r priority name; do
    if [[ $priority == unit ]]; then timeout 30 systemctl start -- "$name"
    elif ((priority < 0)); then swapon -- "$(printf %b "$name")"
    else swapon --priority "$priority" -- "$(printf %b "$name")"
    fi </dev/null 2>/dev/null || true
  done <"$old_swap"
  rm "$old_swap"
fi
