#!/bin/bash
# Makes an image's layer
# Takes ROOT LAYER PROGRAM..., and needs a mount namespace of its own.
set -euo pipefail

root=$1 layer=$2 && shift 2
umask 022
mkdir -p "$layer"/{usr/local/bin,etc} && install -d -m 1777 "$layer/tmp"
install -t "$layer/usr/local/bin" -- "$@"
# Without it nft lists tcp as 6, and a kube-proxy that restarts deletes every Service's entry as left over.
install -m 644 -t "$layer/etc" "$root/etc/protocols"
mount --bind "$layer" "$root/mnt"
# The libraries are the root file system's, whatever this machine runs, so ldd is run inside it. It calls
# conda-forge's Go programs static, though they need the loader; `true` brings that in.
# shellcheck disable=SC2016 # The shell inside expands these.
chroot "$root" bash -c '
  for library in $(ldd /usr/bin/true /mnt/usr/local/bin/* 2>/dev/null | grep -oP "\s\K/\S+" | grep -v ^/mnt/ | sort -u); do
    install -D "$library" "/mnt$library"
  done'
if [[ -e $layer/usr/local/bin/busybox ]]; then
  ln -s usr/local/bin "$layer/bin"
  for applet in $(chroot "$layer" /bin/busybox --list | grep -vx busybox); do ln -s busybox "$layer/bin/$applet"; done
fi
