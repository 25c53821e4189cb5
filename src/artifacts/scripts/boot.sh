#!/bin/sh
set -e
# The kubelet insists on these values. They belong to the real machine, so it is shown stand-ins.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  standIn=/run/sysctl-stand-ins/${setting%=*}
  mkdir -p "${standIn%/*}"
  echo "${setting#*=}" >"$standIn"
  mount --bind "$standIn" "/proc/sys/${setting%=*}"
done
# It also insists on opening the kernel's log.
ln -sf /dev/null /dev/kmsg
mount --make-rshared /
exec /sbin/init
