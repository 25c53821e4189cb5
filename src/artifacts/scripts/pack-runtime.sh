#!/bin/bash
# Packs containerd, runc, the CNI plugins and Node
# Takes FOLDER ROOT NODE_PREFIX APT_OPTION.
set -euo pipefail
: "${runc_suite:?}"

cd -- "$1"
pack() { tar --owner=0 --group=0 -c "${@:2}" | gzip -1 >"$1"; }
pack containerd -C "$2/usr" bin/{containerd,containerd-shim-runc-v2,ctr}
pack cni-plugins -C "$2/usr/lib/cni" .
mmdebstrap --quiet --variant=extract --include=runc "$4" "$runc_suite" - | tar -xO ./usr/sbin/runc >runc
install -D -t draft/node/bin "$3/bin/node"
ldd "$3/bin/node" | grep -oP '=> \K.*(?= \()' | grep -F "$3" | xargs -d '\n' install -D -t draft/node/lib
pack node -C draft node
rm -rf draft download apt.conf
