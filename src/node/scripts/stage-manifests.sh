#!/bin/bash
# Stages the static pods' manifests
# It needs a mount namespace of its own.
set -euo pipefail
: "${staged_dir:?}" "${manifests_dir:?}" "${kubeadm_config:?}"

rm -rf "$staged_dir" && mkdir -p "$staged_dir" "$manifests_dir"
# kubeadm writes straight into the kubelet's folder, so it is shown another one in its place.
mount --bind "$staged_dir" "$manifests_dir"
write_manifests "$kubeadm_config"
