#!/bin/bash
# Times writes of the kind that etcd's log makes
# Prints the seconds that each of several rounds has taken.
set -euo pipefail
: "${etcd_data:?}" "${rounds:?}" "${writes:?}"

folder=$etcd_data
until [[ -d $folder ]]; do folder=$(dirname "$folder"); done
file=$(mktemp "$folder/.keeladm-XXXXXX")
trap 'rm -f "$file"' EXIT
for ((round = 0; round < rounds && SECONDS < 3; round++)); do
  LC_ALL=C dd if=/dev/zero of="$file" bs=2300 count="$writes" oflag=dsync conv=notrunc 2>&1 | grep -oP 'copied, \K\S+'
done
