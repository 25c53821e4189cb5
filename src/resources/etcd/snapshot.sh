#!/bin/bash
# Takes a snapshot of etcd
# Takes its kind, and prints the path KIND-TIME.db that it is to have. Until then it lies in the folder KIND-TIME.keys.
set -euo pipefail
: "${snapshots_dir:?}" "${etcd_pki:?}" "${draft_name:?}"

umask 077
# Any user can listen on the port while etcd is away, and must not get a program run as root for it.
etcd=$(etcd_process_id) && [[ -O /proc/$etcd ]] || { echo "etcd does not run here" >&2; exit 1; }
mkdir -p "$snapshots_dir" && cd "$snapshots_dir"
# What a killed run has left.
for folder in *.keys; do
  [[ -e ${folder%.keys}.db || ! -d $folder || $(find "$folder" -mmin -15) ]] || rm -rf "$folder"
done
until name=$PWD/$1-$(date -u +%Y%m%dT%H%M%SZ) && [[ ! -e $name.keys && ! -e $name.db ]]; do sleep 0.3; done
mkdir "$name.keys"
trap 'rm -rf "$name.keys"' EXIT
# In an IPv6 cluster it does not listen on 127.0.0.1.
endpoint=$(grep -zoP -m1 '^--listen-client-urls=\K[^,]+' "/proc/$etcd/cmdline" | tr -d '\0')
# The running member's own client is always of the right version, and needs nothing mounted or started.
"/proc/$etcd/root/usr/local/bin/etcdctl" --endpoints "$endpoint" \
  --cacert "$etcd_pki/ca.crt" --cert "$etcd_pki/healthcheck-client.crt" --key "$etcd_pki/healthcheck-client.key" \
  snapshot save "$name.keys/$draft_name" >&2
trap - EXIT
echo "$name.db"
