#!/bin/bash
# Unpacks Node from standard input
# Takes FOLDER.
set -euo pipefail

node_dir=$1
draft=$node_dir.part
rm -rf "$draft" "$node_dir" && mkdir -p "$draft"
tar -C "$draft" --no-same-owner --strip-components 1 --exclude={include,share,node_modules,npm,npx,corepack} -xzf -
"$draft/bin/node" --version >/dev/null
sync -f "$draft"
mv "$draft" "$node_dir"
