#!/bin/bash
# Prints the components whose manifests differ
# Takes FOLDER COMPONENT...
set -euo pipefail
: "${manifests_dir:?}"

from=$1 && shift
# The initial-cluster flags matter only to a member that has no data yet, and are no reason to restart one.
essence() { grep -sv -- '- --initial-cluster' "$1" || true; }
for name; do
  [[ ! -e $from/$name.yaml || $(essence "$from/$name.yaml") == "$(essence "$manifests_dir/$name.yaml")" ]] || echo "$name"
done
