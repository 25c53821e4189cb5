#!/bin/bash
# Makes the virtual machines' disk
# Takes the folder that holds `root`.
set -euo pipefail
: "${user_id:?}" "${user_name:?}"

cd -- "$1"
chroot root useradd --create-home --uid "$user_id" --shell /bin/bash "$user_name"
install -d -m 700 -o "$user_id" -g "$user_id" "root/home/$user_name/.ssh"
ln -sf ../run/systemd/resolve/stub-resolv.conf root/etc/resolv.conf
# The files that make a guest itself are taken out, since they can be added to a disk but not written over.
rm -f root/etc/{hostname,hosts,machine-id} apt.conf
install -m 644 root/boot/vmlinuz-* kernel
install -m 644 root/boot/initrd.img-* initrd
mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=0 -d root disk 20G
