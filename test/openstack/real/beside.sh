#!/usr/bin/env bash
# beside.sh ROOT COMMAND…: starts the OpenStack in ROOT, and runs the command. It expects namespaces of its own.
set -euo pipefail
root=$1 top=$(mktemp -d)
shift
hostname openstack
ip link set lo up
mount -t tmpfs tmpfs "$top"
trap 'umount --lazy "$top"; rmdir "$top"' EXIT
mkdir "$top"/{upper,work,root}
mount -t overlay overlay -o "lowerdir=$root,upperdir=$top/upper,workdir=$top/work" "$top/root"
mount -t proc proc "$top/root/proc"
for device in null urandom random zero; do mount --bind /dev/$device "$top/root/dev/$device"; done
cp -r "$(dirname "$0")"/{start.sh,configure.sh,drivers} "$top/root/"
if ! chroot "$top/root" env -i PATH=/usr/sbin:/usr/bin HOME=/root bash /start.sh; then
  tail -n 15 "$top"/root/logs/* >&2
  exit 1
fi
"$@"
