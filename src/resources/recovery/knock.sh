#!/bin/bash
# Prints each address at which etcd's peer port answers.
set -euo pipefail
: "${port:?}"

for address; do
  # shellcheck disable=SC2016 # The inner shell expands them.
  { timeout 3 bash -c ': <>"/dev/tcp/$0/$1"' "$address" "$port" 2>/dev/null && echo "$address"; } &
done
wait
