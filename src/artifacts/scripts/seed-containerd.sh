#!/bin/bash
# Imports images into the hosts' first containerd store
# Takes ROOT IMAGES SEED, and needs namespaces of its own. Importing takes each host several seconds, so it is done
# once, and hosts start from the result.
set -euo pipefail

root=$1
mount --bind "$2" "$root/mnt"
mount --bind "$3" "$root/var/lib"
mount -t tmpfs tmpfs "$root/run"
mount -t tmpfs tmpfs "$root/tmp"
mount -t proc proc "$root/proc"
echo 'version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]' >"$root/run/containerd.toml"
chroot "$root" containerd --config /run/containerd.toml --log-level error &
# shellcheck disable=SC2016 # The shell inside expands these.
chroot "$root" bash -ec '
  for _ in {1..300}; do [[ -S /run/containerd/containerd.sock ]] || sleep 0.1; done
  for archive in /mnt/*.tar; do ctr --namespace k8s.io images import "$archive"; done'
kill $! && wait
