#!/bin/bash
# Turns a snapshot into etcd's data
# Takes more flags for `snapshot restore`.
set -euo pipefail
: "${state_dir:?}" "${restorer:?}" "${snapshot:?}" "${etcd_data:?}"

data=$state_dir/restored
rm -rf "$data"
"$restorer" snapshot restore "$snapshot" --data-dir "$data" "$@" </dev/null
install -d -m 700 "$etcd_data"
rm -rf "$etcd_data/member"
mv "$data/member" "$etcd_data/"
rm -rf "$data" "$snapshot"
