#!/bin/bash
# Has kubeadm write manifests that nothing else sees
# It reads kubeadm's file from standard input, and needs a mount namespace of its own.
set -euo pipefail
: "${manifests_dir:?}"

mount -t tmpfs tmpfs "$manifests_dir"
cat >"$manifests_dir/config"
write_manifests "$manifests_dir/config"
