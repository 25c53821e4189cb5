#!/bin/bash
# Loads modules and changes the kernel's settings
# Takes MODULE..., and the settings on standard input.
set -euo pipefail
: "${os_dir:?}" "${old_settings:?}"

mkdir -p "$os_dir"
settings=$(cat)
# The kernel resets accept_redirects whenever forwarding is switched. A key whose module is not loaded is as good as off.
while read -r key _; do
  grep -qsF "$key =" "$old_settings" ||
    echo "$key = $(sysctl --values "$key" 2>/dev/null || echo 0)" >>"$old_settings"
done <<<"$settings"$'\nnet.ipv4.conf.all.accept_redirects'
for module; do modprobe "$module"; done
sysctl --quiet --load=- <<<"$settings"
