#!/bin/bash
# Takes out of a root file system what each host has of its own
# Takes ROOT.
set -euo pipefail

cd -- "$1"
rm -rf etc/ssh/ssh_host_* etc/apt/apt.conf.d/99mmdebstrap var/lib/etcd var/lib/dbus/machine-id etc/resolv.conf
: >etc/resolv.conf
# Otherwise each host would redo the installation's last steps when it first boots.
touch etc/.updated var/.updated
