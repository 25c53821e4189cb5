#!/bin/bash
# Makes the cluster's keys.
set -euo pipefail
: "${pki_dir:?}" "${kubeadm_config:?}" "${shared_keys[@]:?}"

copy_keys_aside creation
rm -rf "$pki_dir"
kubeadm init phase certs all --config "$kubeadm_config" >/dev/null
# Only the shared keys are kept: the rest name this node, and the file may change before it starts.
spared=()
for path in "${shared_keys[@]}"; do spared+=(! -path "$path"); done
find "$pki_dir" -type f "${spared[@]}" -delete
sync "${shared_keys[@]}"
