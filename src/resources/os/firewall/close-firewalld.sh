#!/bin/bash
# Takes keeladm's rules out of firewalld
set -euo pipefail
: "${firewalld_due:?}" "${nodes_file:?}" "${removed_paths[@]:?}"

[[ -e $firewalld_due || -e $nodes_file ]] || exit 0
touch "$firewalld_due"
rm -f "${removed_paths[@]}"
! systemctl is-active --quiet firewalld || reload
rm "$firewalld_due"
