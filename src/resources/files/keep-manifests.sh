#!/bin/bash
# Keeps the manifests of components that are about to restart, and prints those that it has
# Takes COMPONENT...
set -euo pipefail
: "${manifests_dir:?}" "${kept_dir:?}"

for name; do
  # A run that was killed may have taken the manifest away, and left its copy.
  if [[ -e $manifests_dir/$name.yaml ]]; then
    install -D -m 600 "$manifests_dir/$name.yaml" "$kept_dir/$name.yaml"
    sync "$kept_dir/$name.yaml"
  fi
  [[ ! -e $kept_dir/$name.yaml ]] || echo "$name"
done
