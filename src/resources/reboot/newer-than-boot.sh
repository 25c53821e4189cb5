#!/bin/bash
# Prints what has changed since the boot, and takes effect only with the next
# A kernel is judged by its age and not by its version, since the boot loader may be set to pass over the newest.

[[ ! -e /run/reboot-required ]] || echo /run/reboot-required
booted=$(TZ=UTC systemctl show --value --property UserspaceTimestamp)
find -L /boot/{vmlinu[xz],Image}* /{,usr/}lib/systemd/systemd /{,usr/}lib*/{,*-linux-gnu/}libc.so.6 \
  -maxdepth 0 -newerct "$booted" 2>/dev/null || true
