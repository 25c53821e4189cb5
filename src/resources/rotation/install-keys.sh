#!/bin/bash
# Puts one step's keys in the place of those in use
# Takes the step's folder.
set -euo pipefail
: "${pki_dir:?}"

cd "$1"
mapfile -t names < <(find . -type f)
for name in "${names[@]}"; do cp -p "$name" "$pki_dir/$name.new" && sync "$pki_dir/$name.new"; done
for name in "${names[@]}"; do mv "$pki_dir/$name"{.new,}; done
