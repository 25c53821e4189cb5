#!/bin/bash
# Sets SELinux to permissive, now and from the next boot
set -euo pipefail
: "${os_dir:?}" "${was_enforcing:?}" "${selinux_switch:?}" "${selinux_config:?}" "${mark:?}"

mkdir -p "$os_dir"
[[ $(<"$selinux_switch") == 0 ]] || touch "$was_enforcing"
[[ ! -e $selinux_config ]] ||
  sed --in-place --follow-symlinks -E 's/^\s*SELINUX\s*=\s*enforcing.*/'"$mark"'&\nSELINUX=permissive/I' "$selinux_config"
echo 0 >"$selinux_switch"
