#!/bin/bash
# Imports an image archive
set -euo pipefail

# An archive has one platform's blobs, under an index that may list 386 or arm/v7, which the host could run too. Only an
# import by ctr itself matches the platform strictly: containerd 2 must be asked for that, and 1.6 has no such flag.
[[ $HOSTTYPE == aarch64 ]] && flags=(--platform linux/arm64) || flags=(--platform linux/amd64)
[[ $(ctr images import --help </dev/null) != *--local* ]] || flags+=(--local)
import() { ctr --namespace k8s.io images import "${flags[@]}" -; }

if [[ $1 == gzip ]]; then
  # ctr does not read the padding at a tar's end, and gzip would fail for that.
  gzip -dc | { import && cat >/dev/null; }
else
  import
fi
