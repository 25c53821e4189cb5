#!/bin/bash
# Defines append_chain PKI_FOLDER
# A pod reads the cluster's CA as it starts. With the chain, it still trusts an API server whose CA has since been rotated.
: "${chain_name:?}"

append_chain() {
  [[ -s $1/$chain_name ]] || return 0
  local path
  for path in "$1"/apiserver{,-kubelet-client}.crt; do
    [[ -e $path ]] || continue
    { sed '/END CERTIFICATE/q' "$path" && cat "$1/$chain_name"; } >"$path.new"
    chmod --reference "$path" "$path.new" && sync "$path.new" && mv "$path"{.new,}
  done
}
