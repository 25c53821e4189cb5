#!/bin/bash
# Installs static pods' manifests
# Takes FOLDER COMPONENT...
set -euo pipefail
: "${manifests_dir:?}"

from=$1 && shift
for name; do
  # The kubelet ignores names that start with a dot, so it never reads half a file.
  install -m 600 "$from/$name.yaml" "$manifests_dir/.$name"
  sync "$manifests_dir/.$name"
  mv "$manifests_dir/.$name" "$manifests_dir/$name.yaml"
done
